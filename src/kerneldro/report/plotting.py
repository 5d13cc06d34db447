"""The figures' shared look, and a logarithmic axis that can show exact zeros."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import ConnectionPatch
from matplotlib.ticker import NullFormatter
from numpy.typing import ArrayLike

from kerneldro.report.labels import BALL_NAMES
from kerneldro.report.statistics import Z_95, wilson_interval
from kerneldro.report.style import caption, rendered

__all__ = ["BALL_NAMES", "caption", "rendered", "wilson_interval"]

# Okabe and Ito's colour-blind-safe palette.
BLUE, VERMILLION, GREEN, PURPLE, ORANGE, _ = PALETTE = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9",
)  # fmt: skip
GREY = "#555555"
BALL_COLOURS = dict(zip(BALL_NAMES, [*PALETTE, "#888888", "#882255"], strict=True))
ERM_LINE: dict[str, Any] = {"color": "black", "linestyle": "--"}


def colours(count: int) -> Sequence[Any]:
    if count <= len(PALETTE):
        return PALETTE[:count]
    # The strong shades first, then the pale ones.
    shades = mpl.colormaps["tab20"](np.append(np.arange(0, 20, 2), np.arange(1, 20, 2)))
    return list(np.resize(shades, (count, 4)))


def ramp(count: int) -> Sequence[Any]:
    """Return shades of one hue, for ordered values."""
    return list(mpl.colormaps["Blues"](np.linspace(0.4, 1.0, count)))


def key(label: str, **style: Any) -> Line2D:
    """Return a legend entry that stands for no one curve."""
    return Line2D([], [], label=label, **{"color": GREY, **style})


def trials_with_bands(summary: pd.DataFrame) -> str:
    return f"{summary['trials'].min():,} trials, with 95% bands"


def literal(text: str) -> str:
    """Return the user's text, safe from being read as mathematics."""
    return text.replace("$", r"\$")


def band(axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: Any) -> None:
    """Shade an interval. A point with no neighbour has no area, so it gets a bar."""
    x, low, high = np.asarray(x), np.asarray(low), np.asarray(high)
    axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    known = np.pad(np.isfinite(high), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    axes.vlines(x[alone], low[alone], high[alone], color=colour, linewidth=1)


def curve(axes: Axes, x: ArrayLike, mean: ArrayLike, se: ArrayLike, **style: Any) -> None:
    """Draw a mean with its 95% band."""
    middle, half = np.asarray(mean, float), Z_95 * np.asarray(se, float)
    (line,) = axes.plot(x, middle, **style)
    band(axes, x, middle - half, middle + half, line.get_color())


def share_curve(
    axes: Axes, x: ArrayLike, share: ArrayLike, trials: ArrayLike, **style: Any
) -> None:
    """Draw a share of trials with its 95% band."""
    (line,) = axes.plot(x, share, **style)
    band(axes, x, *wilson_interval(share, trials), line.get_color())


def log_x(axes: Axes, values: ArrayLike) -> None:
    """Set a logarithmic x axis with few ticks. It is linear near 0 if 0 is a value."""
    ticks = np.unique(np.asarray(values, float))
    positive = ticks[ticks > 0]
    if len(positive) < len(ticks):
        first = positive[0] if len(positive) else 1.0
        axes.set_xscale("symlog", linthresh=first, linscale=0.4)
        axes.set_xlim(-0.15 * first, 1.2 * max(ticks[-1], first))
    else:
        axes.set_xscale("log")
        axes.set_xlim(ticks[0] / 1.2, ticks[-1] * 1.2)
    decades = np.unique(10 ** np.round(np.log10(positive)))
    decades = decades[(decades >= positive.min(initial=np.inf)) & (decades <= ticks[-1])]
    if len(ticks) > 13 and len(decades) > 1:
        ticks = np.concatenate([ticks[ticks == 0], decades])
    places = axes.xaxis.get_transform().transform(np.concatenate([axes.get_xlim(), ticks]))
    spaced, free = [], np.inf
    inches = axes.get_position().width * axes.get_figure().get_figwidth()  # type: ignore[union-attr]
    per_letter = max(0.021, 0.005 * mpl.rcParams["font.size"] / inches)
    for tick, place in zip(ticks[::-1], places[:1:-1], strict=True):
        half_label = per_letter * (len(f"{tick:g}") + 0.5) * (places[1] - places[0])
        if place + half_label < free:
            spaced.append(tick)
            free = place - half_label
    axes.set_xticks(spaced, [f"{tick:g}" for tick in spaced])
    axes.xaxis.set_minor_formatter(NullFormatter())


class RiskAxes:
    """A logarithmic axis for means, over a strip for those that are exactly zero."""

    def __init__(self, main: Axes, strip: Axes) -> None:
        self.main, self.strip = main, strip
        self._lanes = 0
        main.set_yscale("log")
        main.tick_params(axis="x", which="both", bottom=False, labelbottom=False)
        main.spines["bottom"].set_visible(False)
        strip.set_facecolor("#f0f0f0")
        strip.grid(False)
        strip.tick_params(axis="y", length=0)

    def risks(self, summary: pd.DataFrame, x: str, **style: Any) -> None:
        self.curve(summary[x], summary["mean_excess_risk"], summary["se"], **style)

    def level(self, row: pd.Series, **style: Any) -> None:
        """Draw one risk with its band across the x axis, whose limits must be set already."""
        self.curve(self.strip.get_xlim(), [row["mean_excess_risk"]] * 2, row["se"], **style)

    def curve(self, x: ArrayLike, mean: ArrayLike, se: ArrayLike, **style: Any) -> None:
        x, mean = np.asarray(x, float), np.asarray(mean, float)
        zero, half = mean == 0, Z_95 * np.asarray(se, float)
        shown = np.where(zero, np.nan, mean)
        self.main.plot(x, shown, **style)
        # The interval of the mean's logarithm: it stays positive, and suits skewed risks.
        factor = np.exp(half / shown)
        band(self.main, x, shown / factor, shown * factor, style["color"])
        if not zero.any():
            return
        lane = -self._lanes
        self._lanes += 1
        style["label"] = None
        self.strip.plot(x, np.where(zero, lane, np.nan), **style)
        for i in np.flatnonzero(zero[:-1] != zero[1:]):
            above, below = (i + 1, i) if zero[i] else (i, i + 1)
            link = ConnectionPatch(
                (x[above], mean[above]), (x[below], lane),
                self.main.transData, self.strip.transData,
                color=style["color"], linestyle=":", linewidth=0.7, alpha=0.7, in_layout=False,
            )  # fmt: skip
            self.main.figure.add_artist(link)

    def finish(self) -> None:
        """Set the limits, once every curve is drawn."""
        heights = np.concatenate([np.asarray(c.get_ydata(), float) for c in self.main.lines])
        heights = heights[heights > 0]
        if len(heights):
            margin = max((heights.max() / heights.min()) ** 0.06, 2.0)
            self.main.set_ylim(heights.min() / margin, heights.max() * margin)
        else:
            self.main.set_ylim(0.1, 10)
        lanes = max(self._lanes, 1)
        self.strip.set_ylim(-lanes + 0.1, 0.9)
        self.strip.set_yticks([(1 - lanes) / 2], ["exactly 0"])
        if not self._lanes:
            self._drop_strip()

    def _drop_strip(self) -> None:
        """Shrink the strip to the x axis that it carries, since there is no zero to show."""
        place = self.strip.get_subplotspec()
        assert place is not None
        grid = place.get_gridspec()
        ratios, row = np.asarray(grid.get_height_ratios()).tolist(), place.rowspan.start
        self.strip.set(yticks=[], facecolor="none")
        self.strip.spines["left"].set_visible(False)
        if grid.ncols == 1:
            grid.set_height_ratios([*ratios[:row], 1e-3, *ratios[row + 1 :]])
