"""A short table in LaTeX, in the style of the booktabs package."""

import re
import unicodedata

import pandas as pd

from kerneldro.report.display import Cell, Table, readable

ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, either would be read as part of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "—": "---",
    "’": "'",
}
SYMBOLS = {
    "±": r"\pm",
    "²": "^2",
    "∞": r"\infty",
    "≤": r"\le",
    "≥": r"\ge",
    "×": r"\times",
    "−": "-",
}
SYMBOLS |= {"†": r"^\dagger", "‡": r"^\ddagger", "ο": "o"}
GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (\w+)|CAPITAL LETTER (GAMMA|DELTA|THETA|PI|SIGMA|OMEGA))$"
)
#: About as many letters as one column of a paper holds, in a table's font.
LETTERS = 57
#: A text of up to this many letters is not worth wrapping.
SHORT = 12


def _letter(character: str) -> str:
    """Escape a letter.

    One that pdfLaTeX's fonts lack would stop it, so it is shown by its number.
    """
    name = unicodedata.name(character, "")
    if character in ESCAPES or character in SYMBOLS:
        return ESCAPES.get(character) or f"${SYMBOLS[character]}$"
    if greek := GREEK.fullmatch(name):
        command = greek[1].lower() if greek[1] else greek[2].capitalize()
        return f"$\\{command.replace('amda', 'ambda')}$"
    if not character.isprintable():
        return " "
    is_known = character.isascii() or (
        name.startswith("LATIN") and character < "Ā" and character not in "ÐðÞþ"
    )
    return character if is_known else f"(U+{ord(character):04X})"


def escaped(text: str) -> str:
    return "".join(map(_letter, text)).replace("$$", "")


def _cell(cell: Cell, width: int | None) -> str:
    text = escaped(cell.text)
    if cell.is_number and re.fullmatch(r"[-+(<>\d][-+(),.\d ±e%]*", cell.text):
        text = re.sub(
            r"e(-?\d+)", r"\\times10^{\1}", cell.text.replace(",", "{,}").replace("%", r"\%")
        )
        text = "$" + re.sub("[<>]", r"{\g<0>}", text).replace("±", SYMBOLS["±"]) + "$"
    text = rf"{{\bfseries\boldmath {text}}}" if cell.is_bold and text else text
    if width is not None and len(cell.text) > width:
        return rf"\parbox[t]{{{width / 2:g}em}}{{\raggedright {text}\strut}}"
    return text


def tabulars(layout: str | None, **tables: pd.DataFrame) -> dict[str, bytes]:
    return {name: tabular(table) for name, table in readable(layout, tables).items()}


def tabular(table: Table) -> bytes:
    """Write a table in LaTeX.

    Long texts are wrapped, so that a table of few numbers fits a column.
    """
    body = [row for row in table.rows if not isinstance(row, str)]
    columns = list(zip(*body, strict=True))
    is_text = [any(cell.text and not cell.is_number for cell in column) for column in columns]
    sizes = [
        max(len(name), *(len(c.text) for c in column))
        for name, column in zip(table.header, columns, strict=True)
    ]
    wrapped = [text and size > SHORT for text, size in zip(is_text, sizes, strict=True)]
    room = LETTERS - sum(1.5 + size * (not each) for size, each in zip(sizes, wrapped, strict=True))
    widths = [max(int(room / sum(wrapped)), SHORT) if each else None for each in wrapped]
    lines = [
        r"% Needs \usepackage{booktabs}. For the caption:",
        *(f"% {escaped(note)}" for note in [f"{table.title}.", *table.notes]),
        r"{\footnotesize\setlength{\tabcolsep}{3pt}%",
        rf"\begin{{tabular}}{{@{{}}{''.join('l' if each else 'r' for each in is_text)}@{{}}}}",
        r"\toprule",
        " & ".join(map(escaped, table.header)) + r" \\",
    ]
    for place, row in enumerate(table.rows):
        lines += [r"\midrule"] * (not place or isinstance(row, str))
        if isinstance(row, str):
            heading = _cell(Cell(row, False), LETTERS - 6)
            lines.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}l@{{}}}}{{\itshape {heading}}} \\")
        else:
            lines.append(" & ".join(map(_cell, row, widths)) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", ""]).encode()
