"""A table with notes, for a terminal or for a paper."""

import re
from collections.abc import Sequence

from jaffect.report.page import Table

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # These would be read as part of the `\\` before.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def _printable(cell: object) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in str(cell))


def text(table: Table, notes: Sequence[str]) -> str:
    rows = [[_printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", *map(_printable, notes), ""])


def latex(table: Table, notes: Sequence[str]) -> str:
    """A `tabular` that needs no package, with the notes as comments."""

    def line(row: Sequence[object]) -> str:
        name, *cells = (_printable(cell).translate(_LATEX) for cell in row)
        return " & ".join([name, *(re.sub(r"-(?=\d)", "$-$", cell) for cell in cells)]) + r" \\"

    lines = [
        *(f"% {_printable(note)}" for note in notes),
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\hline", line(table.header), r"\hline", *map(line, table.rows), r"\hline"),
        r"\end{tabular}",
    ]
    return "\n".join([*lines, ""])
