"""Turn a figure into files, in the style that the settings ask for."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from io import BytesIO
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

#: In inches: what most two-column papers give a figure.
WIDTHS = {"one": 3.3, "two": 6.9}
#: The least width of a column of panels, in inches at a font size of 9.
PANEL_WIDTH = 2.0
BASE: Any = {
    "axes.titlesize": "medium",
    "legend.fontsize": "small",
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "savefig.dpi": 200,
}


_page_width: ContextVar[float | None] = ContextVar("page_width", default=None)


def page_width() -> float | None:
    """Return the width in inches for the figure that is being drawn, or None if it may choose."""
    return _page_width.get()


def text_scale() -> float:
    return float(mpl.rcParams["font.size"]) / 9


def wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, max(int(inches * 15 / text_scale()), 10), break_long_words=False)


def caption(figure: Figure, text: str) -> None:
    figure.set_label(text)


def check(style: dict[str, Any]) -> None:
    """Raise ValueError for a font or a Matplotlib style that is not there."""
    from matplotlib import font_manager

    if style["font"] is not None:
        try:
            font_manager.findfont(
                font_manager.FontProperties([style["font"]]), fallback_to_default=False
            )
        except ValueError:
            raise ValueError(
                f"style.font: no font {style['font']!r} is installed. serif, sans-serif and "
                "STIXGeneral always work."
            ) from None
    if style["matplotlib"] is not None:
        try:
            with matplotlib.style.context(style["matplotlib"]):
                pass
        except OSError:
            raise ValueError(
                "style.matplotlib must be a .mplstyle file, or one of "
                f"{', '.join(name for name in matplotlib.style.available if name[0] != '_')}; got "
                f"{style['matplotlib']!r}."
            ) from None


def _parameters(style: dict[str, Any], shrink: float) -> list[Any]:
    own: Any = {
        "font.size": shrink * style["font_size"],
        "figure.constrained_layout.use": True,
        "savefig.bbox": None,  # The width must be the one that was asked for.
        "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    }
    if style["font"] is not None:
        own["font.family"] = [style["font"], "DejaVu Sans"]
        own["mathtext.fontset"] = "dejavusans" if "sans" in style["font"].lower() else "stix"
    small = {name: shrink * BASE[name] for name in ("lines.linewidth", "lines.markersize")}
    # A matplotlibrc file is no part of the settings, so it must not change a figure.
    return ["default", BASE | small, style["matplotlib"] or {}, own]


@contextmanager
def drawn(draw: Callable[..., Figure], style: dict[str, Any], **tables: Any) -> Iterator[Figure]:
    """Draw the figure in this style, which holds until the block ends."""
    width: Any = WIDTHS.get(style["width"], style["width"])
    shrink, token = 1.0, _page_width.set(None if width == "auto" else width)
    try:
        if width != "auto":
            # Panels that would not fit keep their proportions, with smaller text.
            with matplotlib.style.context(_parameters(style, 1.0)):
                natural = draw(**tables).get_figwidth()
            needed = max((natural - 2.5) / 3.2, 1) * PANEL_WIDTH * style["font_size"] / 9 + 0.6
            shrink = 1.0 if natural == width else min(1.0, width / needed)
        with matplotlib.style.context(_parameters(style, shrink)):
            figure = draw(**tables)
            if width != "auto":
                _fit(figure, width)
            if style["caption"]:
                _write_under(figure, str(figure.get_label()))
            yield figure
    finally:
        _page_width.reset(token)


def rendered(draw: Callable[..., Figure]) -> Callable[..., dict[str, bytes]]:
    """Make a step of a function that draws. It gives the PDF, the PNG and the caption."""

    @wraps(draw)
    def render(style: dict[str, Any], **tables: Any) -> dict[str, bytes]:
        pdf, png = BytesIO(), BytesIO()
        with warnings.catch_warnings(record=True) as caught, drawn(draw, style, **tables) as figure:
            warnings.filterwarnings("always", "Glyph")
            _fix_layout(figure)
            # With no date in it, the same results give the same file.
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            figure.savefig(png, format="png")
        for message in {_in_brief(str(each.message)) for each in caught}:
            warnings.warn(message, stacklevel=2)
        caption = f"{figure.get_label()}\n".encode()
        return {"pdf": pdf.getvalue(), "png": png.getvalue(), "caption": caption}

    return render


def _fix_layout(figure: Figure) -> None:
    """Place the axes once, and round their positions.

    The last digits of Matplotlib's layout vary from run to run, and a PDF file would show them.
    """
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes in figure.axes:
        left, bottom, width, height = np.round(axes.get_position(original=True).bounds, 6)
        axes.set_position((left, bottom, width, height))


def _in_brief(message: str) -> str:
    if not message.startswith("Glyph"):
        return message
    return "The font shows some letters of your text as boxes. Set style.font to another."


def _fit(figure: Figure, width: float) -> None:
    """Set the width. A narrow figure has no room beside it, so its legend goes above."""
    natural, height = figure.get_size_inches()
    is_narrow = bool(figure.legends) and width < 0.9 * natural
    scale = max(width / (natural - 1.3 * is_narrow), 0.675 * text_scale())
    figure.set_size_inches(width, height if natural == width else height * scale)
    if is_narrow:
        (old,) = figure.legends
        old.remove()
        labels = [text.get_text().replace("\n", " ") for text in old.get_texts()]
        legend_above(figure, old.legend_handles, labels)


def legend_above(figure: Figure, handles: Any, labels: list[str]) -> None:
    """Put a legend above the figure, in as many columns as fit. The figure grows by its height."""
    size, width = mpl.rcParams["font.size"] / 72, figure.get_figwidth()
    labels = [wrapped(each, width - 0.3) if "$" not in each else each for each in labels]

    def needed(columns: int) -> float:
        longest = (max(part, default=0) for part in np.array_split(list(map(len, labels)), columns))
        return float(size * sum(3.4 + 0.46 * each for each in longest))

    columns = max((each for each in range(2, len(labels) + 1) if needed(each) <= width), default=1)
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1)
    figure.set_figheight(figure.get_figheight() + 1.4 * size * math.ceil(len(labels) / columns))


def _write_under(figure: Figure, text: str) -> None:
    size = mpl.rcParams["font.size"] * 7.5 / 9
    lines = textwrap.wrap(text, int(figure.get_figwidth() * 131 / size))
    figure.set_figheight(figure.get_figheight() + max(len(lines) - 2, 0) * 1.2 * size / 72)
    figure.supxlabel(
        "\n".join(lines), fontsize=size, color="#555555", x=0.01, ha="left", parse_math=False
    )
