"""Test loss against radius, and what the chosen radius gains over ERM."""

import pandas as pd
from matplotlib.figure import Figure

from kerneldro.reporting import plotting
from kerneldro.reporting.plotting import BALL_COLOURS, BALL_NAMES, ERM_LINE
from kerneldro.reporting.statistics import Z_95


@plotting.rendered
def against_radius(summary: pd.DataFrame, by_radius: pd.DataFrame, notes: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10.5, 3.9))
    level, gain, chosen = figure.subplots(1, 3, width_ratios=[3, 3, 2.2])
    erm, balls = summary.iloc[0], summary.iloc[1:]
    for axes in (level, gain):
        plotting.log_x(axes, by_radius["radius"])
        axes.set_xlabel("Radius")
    mean, half = erm["mean_test_loss"], Z_95 * erm["se"]
    level.axhline(mean, label="ERM, with its band", **ERM_LINE)
    level.axhspan(mean - half, mean + half, color="black", alpha=0.05, linewidth=0)
    for place, (ball, marker) in enumerate(zip(balls.to_dict("records"), "os^DvPX", strict=False)):
        name = ball["method"]
        rows = by_radius[by_radius["method"] == name]
        style = {"color": BALL_COLOURS[name], "marker": marker}
        level.plot(rows["radius"], rows["mean_test_loss"], label=BALL_NAMES[name], **style)
        plotting.curve(gain, rows["radius"], rows["minus_erm"], rows["minus_erm_se"], **style)
        chosen.errorbar(ball["minus_erm"], -place, xerr=Z_95 * ball["minus_erm_se"], **style)
    level.set(title="Test loss", ylabel=f"Mean {erm['loss']} loss")
    level.legend()
    gain.axhline(0, **ERM_LINE)
    gain.set_title("Test loss less ERM's, on the same rows")
    chosen.axvline(0, **ERM_LINE)
    chosen.set_yticks([-i for i in range(len(balls))], [BALL_NAMES[b] for b in balls["method"]])
    chosen.set(title="Radius chosen on training rows", xlabel="Test loss less ERM's")
    chosen.set_ylim(0.5 - len(balls), 0.5)
    chosen.locator_params(axis="x", nbins=4)
    said = notes[notes["topic"].isin(["source", "target", "rows", "dropped"])]
    about = " ".join(f"{topic.capitalize()}: {note[:150]}." for topic, note in said.to_numpy())
    plotting.caption(
        figure,
        f"{about} Means of {erm['splits']} splits that train on {erm['train_rows']:,} rows. The "
        "95% bands count the splits' spread and the finite number of test rows. Below 0, DRO wins.",
    )
    return figure
