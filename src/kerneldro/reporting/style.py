"""Turn a figure into files, in the style that the settings ask for."""

import math
import textwrap
import warnings
from collections.abc import Callable
from functools import wraps
from io import BytesIO
from typing import Any

import matplotlib as mpl
import matplotlib.style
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
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "savefig.dpi": 200,
}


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


def rendered(draw: Callable[..., Figure]) -> Callable[..., dict[str, bytes]]:
    """Make a step of a function that draws. It gives the PDF, the PNG and the caption."""

    @wraps(draw)
    def render(style: dict[str, Any], **tables: Any) -> dict[str, bytes]:
        width: Any = WIDTHS.get(style["width"], style["width"])
        shrink = 1.0
        if width != "auto":
            # Panels that would not fit keep their proportions, with smaller text.
            with matplotlib.style.context(_parameters(style, 1.0)):
                natural = draw(**tables).get_figwidth() - 2.5
            shrink = min(
                1.0, width / (max(natural / 3.2, 1) * PANEL_WIDTH * style["font_size"] / 9 + 0.6)
            )
        pdf, png = BytesIO(), BytesIO()
        with (
            matplotlib.style.context(_parameters(style, shrink)),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.filterwarnings("always", "Glyph")
            figure = draw(**tables)
            text = str(figure.get_label())
            if width != "auto":
                _fit(figure, width)
            if style["caption"]:
                _write_under(figure, text)
            # With no date in it, the same results give the same file.
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            figure.set_layout_engine("none")  # The PNG keeps the PDF's layout.
            figure.savefig(png, format="png")
        for message in {_in_brief(str(each.message)) for each in caught}:
            warnings.warn(message, stacklevel=2)
        return {"pdf": pdf.getvalue(), "png": png.getvalue(), "caption": f"{text}\n".encode()}

    return render


def _in_brief(message: str) -> str:
    if not message.startswith("Glyph"):
        return message
    return "The font shows some letters of your text as boxes. Set style.font to another."


def _fit(figure: Figure, width: float) -> None:
    """Set the width. A narrow figure has no room beside it, so its legend goes above."""
    natural, height = figure.get_size_inches()
    size, extra = mpl.rcParams["font.size"] / 72, 0.0
    if figure.legends and width < 0.9 * natural:
        (old,), natural = figure.legends, natural - 1.3
        labels = [text.get_text().replace("\n", " ") for text in old.get_texts()]
        columns = max(1, int(width / (size * (4 + 0.48 * max(map(len, labels))))))
        old.remove()
        handles: Any = old.legend_handles
        figure.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1)
        extra = 1.4 * size * math.ceil(len(labels) / columns)
    figure.set_size_inches(width, height * max(width / natural, 7.2 * size * 0.75) + extra)


def _write_under(figure: Figure, text: str) -> None:
    size = mpl.rcParams["font.size"] * 7.5 / 9
    lines = textwrap.wrap(text, int(figure.get_figwidth() * 131 / size))
    figure.set_figheight(figure.get_figheight() + max(len(lines) - 2, 0) * 1.2 * size / 72)
    figure.supxlabel(
        "\n".join(lines), fontsize=size, color="#555555", x=0.01, ha="left", parse_math=False
    )
