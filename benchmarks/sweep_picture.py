"""The sweep as one picture: a panel for each size, and a square for each loss and ball."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure


def draw(table: pd.DataFrame, losses: list[str], balls: list[str], path: str) -> None:
    heights, widths = (sorted(set(table[name])) for name in ("rows", "size"))
    figure = Figure(figsize=(11, 8.6), layout="constrained")
    panels = figure.subplots(len(heights), len(widths), sharex=True, sharey=True, squeeze=False)
    for (rows, size), cells in table.groupby(["rows", "size"]):
        panel = panels[heights.index(rows), widths.index(size)]
        ratios = cells.pivot_table("ratio", "loss", "ball").reindex(index=losses, columns=balls)
        image = panel.imshow(ratios, cmap="RdBu", norm=LogNorm(1 / 8, 8), aspect="auto")
        for marked, marker, label in [
            (cells.status == "peer stopped", ".", "the peer was stopped, so it is at least this"),
            (cells.allowance_used > 1, "x", "over 1.5 times the peer's time plus 20 ms"),
        ]:
            places = cells.ball[marked].map(balls.index), cells.loss[marked].map(losses.index)
            panel.scatter(*places, marker=marker, color="k", s=18, linewidths=1, label=label)
        panel.set_facecolor("0.7")
        title = f"{rows:,} rows, {size} in θ: median {cells.ratio.median():.1f}×"
        panel.set_title(title, fontsize=10)
        panel.set_xticks(np.arange(len(balls)), balls, rotation=90)
        panel.set_yticks(np.arange(len(losses)), losses)
    bar = figure.colorbar(
        image, ax=panels, shrink=0.5, extend="both", label="Peer's time over ours"
    )
    bar.set_ticks(
        [1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8], labels=["1/8", "1/4", "1/2", "1", "2", "4", "8"]
    )
    bar.minorticks_off()
    handles, labels = panel.get_legend_handles_labels()
    title = "Grey: the pair is not offered, the peer failed, or we ran out of time"
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False, title=title)
    figure.savefig(path, dpi=90)
