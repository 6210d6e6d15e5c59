"""Writing rows as a table, as CSV or as JSON, each as it comes."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import numpy as np

Row = dict[str, Any]


def write_json(rows: Iterable[Row], file: TextIO) -> None:
    for index, row in enumerate(rows):
        file.write((",\n " if index else "[") + json.dumps(row))
    file.write("]\n")


def write_csv(rows: Iterable[Row], file: TextIO) -> None:
    for index, row in enumerate(rows):
        if index == 0:
            print(_csv_line(row), file=file)
        print(_csv_line(map(_inert, row.values())), file=file)


def write_table(rows: Iterable[Row], file: TextIO) -> None:
    for index, row in enumerate(rows):
        if index == 0:
            # Later names may be a little longer, such as 100.png after 1.png.
            widths = [
                f"<{len(cell) + 4}" if isinstance(cell, str) else f">{max(len(title), 9)}"
                for title, cell in row.items()
            ]
            print(*map(format, row, widths, strict=True), sep="  ", file=file)
        cells = (_shown(cell) if isinstance(cell, str) else f"{cell:z.3f}" for cell in row.values())
        print(*map(format, cells, widths, strict=True), sep="  ", file=file)


def flat(row: Row, names: Sequence[str]) -> Row:
    """A column for each number of a list, by `names` or else numbered."""
    columns: Row = {}
    for title, cell in row.items():
        if isinstance(cell, list):
            cell = np.ravel(cell).tolist()  # A matrix, row by row.
            endings = names or range(1, len(cell) + 1)
            prefix = "" if names and title == "value" else f"{title}_"
            columns |= {f"{prefix}{end}": one for end, one in zip(endings, cell, strict=True)}
        else:
            columns[title] = cell
    return columns


def _csv_line(cells: Iterable[Any]) -> str:
    """`csv` quotes only the characters of its own line ending, so it is given both."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _shown(name: str) -> str:
    """A file name on one line, with nothing that a terminal would obey."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in name)


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running a file name as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
