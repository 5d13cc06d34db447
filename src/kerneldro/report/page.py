"""A target's results as one page, which loads nothing from outside it."""

import base64
from html import escape
from typing import NamedTuple

from kerneldro.report.display import Cell, Table

#: A longer table starts folded, and shows no more than the second number of rows.
OPEN_ROWS, MOST_ROWS = 40, 400
#: A file of up to this many bytes is inside the page. A larger one is a link to the file beside it.
MOST_EMBEDDED = 200_000
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; margin: 0 auto;
  max-width: 62rem; padding: 1rem 1.5rem 4rem }
h2 { border-bottom: 1px solid #ddd; margin-top: 2.2rem }
.finding p { font-size: 1.08rem; margin: .4rem 0 }
figure { margin: 1.5rem 0 } img { max-width: 100%; height: auto }
figcaption, .notes { color: #555; font-size: .88rem }
details { margin: .8rem 0 } summary { cursor: pointer; font-weight: 600 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #e4e4e4; padding: .15rem .7rem; text-align: left }
thead th { border-bottom: 2px solid #888 } tbody th { background: #f4f4f4; font-weight: 500 }
.number { text-align: right; white-space: nowrap }
pre { background: #f6f6f6; font-size: .85rem; overflow-x: auto; padding: .8rem }
"""


class Picture(NamedTuple):
    name: str
    png: bytes
    caption: str
    #: False if the picture has its caption in it.
    needs_caption: bool


class File(NamedTuple):
    name: str
    rows: int
    #: None if it is too large to hold.
    content: bytes | None


def _data(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _figure(picture: Picture) -> str:
    # It is drawn at 200 dots an inch, and its text is then as large as the page's small print.
    width = round(0.62 * int.from_bytes(picture.png[16:20]))
    caption = f" {escape(picture.caption)}" * picture.needs_caption
    return (
        f'<figure><img src="{_data("image/png", picture.png)}" width="{width}" '
        f'alt="{escape(picture.caption)}"><figcaption><code>{escape(picture.name)}.pdf</code>'
        f"{caption}</figcaption></figure>"
    )


def _cell(cell: Cell) -> str:
    text = escape(cell.text.replace("-", "−") if cell.is_number else cell.text)
    return (
        f"<td{' class=number' * cell.is_number}>{f'<b>{text}</b>' if cell.is_bold else text}</td>"
    )


def _table(table: Table, is_main: bool) -> str:
    body = [row for row in table.rows if not isinstance(row, str)]
    are_numbers = [all(cell.is_number for cell in column) for column in zip(*body, strict=True)]
    pairs = zip(table.header, are_numbers, strict=True)
    header = "".join(f"<th{' class=number' * each}>{escape(name)}</th>" for name, each in pairs)
    rows = [
        f"<th colspan={len(are_numbers)}>{escape(row)}</th>"
        if isinstance(row, str)
        else "".join(map(_cell, row))
        for row in table.rows[:MOST_ROWS]
    ]
    notes = table.notes + ["The CSV file has the other rows."] * (len(table.rows) > MOST_ROWS)
    return _folded(
        table.title,
        f"<div class=wide><table><thead><tr>{header}</tr></thead><tbody>\n"
        + "".join(f"<tr>{row}</tr>\n" for row in rows)
        + f"</tbody></table></div><p class=notes>{escape(' '.join(notes))}</p>",
        is_main and len(rows) <= OPEN_ROWS,
    )


def _folded(title: str, html: str, is_open: bool) -> str:
    return f"<details{' open' * is_open}><summary>{escape(title)}</summary>{html}</details>"


def _link(file: File) -> str:
    where = escape(file.name) if file.content is None else _data("text/csv", file.content)
    place = ", in the folder of this page" * (file.content is None)
    name = escape(file.name)
    return f'<li><a href="{where}" download="{name}">{name}</a>: {file.rows:,} rows{place}</li>'


def sentences(headline: list[str]) -> list[str]:
    """Return a headline without its details, which a table shows better."""
    return [line for line in headline if not (line.startswith(" ") or line.endswith(":"))]


def brief(lines: list[str], tables: list[Table]) -> str:
    """Return a finding and its tables, for a notebook."""
    return "".join(
        [*(f"<p>{escape(line)}</p>" for line in lines), *(_table(each, True) for each in tables)]
    )


def start(title: str) -> str:
    return (
        '<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content="width='
        f'device-width"><title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>'
    )


def page(
    title: str,
    finding: list[str],
    pictures: list[Picture],
    tables: list[Table],
    files: list[File],
    sections: dict[str, dict[str, str]],
) -> str:
    """Return the page's HTML. The first table is the main one.

    `sections` are plain texts, by heading and by name.
    """
    parts = [start(title), "<div class=finding>", *(f"<p>{escape(line)}</p>" for line in finding)]
    parts += [
        "</div><h2>Figures</h2>",
        *map(_figure, pictures),
        "<h2>Tables</h2>",
        *(_table(table, is_main=not place) for place, table in enumerate(tables)),
    ]
    parts += ["<h2>CSV files</h2><ul>", *map(_link, files), "</ul>"]
    for heading, texts in sections.items():
        parts += [f"<h2>{heading}</h2>"] * bool(texts)
        for name, text in texts.items():
            parts.append(_folded(name, f"<pre>{escape(text)}</pre>", text.count("\n") <= 60))
    return "\n".join([*parts, ""])
