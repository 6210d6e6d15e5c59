"""A CSV file that lists pairs of images, as people and spreadsheets write it."""

import csv
import io
import math
import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from unicodedata import normalize

from keras_gae.data.files import folders
from keras_gae.data.files.conforming import reading

SUFFIXES = (".csv", ".tsv", ".txt")
# Words in a header. Other columns, such as an id or a note, are no values.
ANGLE_WORDS = {"angle", "angles", "rotation", "azimuth", "yaw", "degrees", "deg", "radians"}
VALUE_WORDS = ANGLE_WORDS | {"value", "values", "shift", "dx", "dy", "right", "down", "scale"}
ORDERED_WORDS = (
    *(("x", "y"), ("a", "b"), ("0", "1"), ("1", "2"), ("first", "second"), ("before", "after")),
    *(("from", "to"), ("source", "target"), ("previous", "next"), ("reference", "moving")),
)
NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
GROUP_WORDS = {"group", "groups", "partner", "partners"}
NOT_UTF8 = 'it is not UTF-8 text; save it as UTF-8 (in Excel: Save As, then "CSV UTF-8")'

Line = tuple[int, list[str]]


class Row(NamedTuple):
    names: tuple[str, str]
    paths: tuple[Path, Path]
    values: dict[str, float]
    group: str | None


def words(title: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).lower()))


def rows(path: Path) -> list[Row]:
    """All the pairs, checked before any image is decoded."""
    with reading(path, csv.Error):
        delimiter, lines = _lines(path)
        header, body = _header_and_body(lines)
        x, y = _image_columns(header, body[0])
        columns = [i for i, title in enumerate(header) if i not in (x, y)]
        columns = [i for i in columns if words(header[i]) & VALUE_WORDS]
        if len({header[i] for i in columns}) < len(columns):
            raise ValueError(f"two columns of values have the same name in {header}")
        group = _group_column(header, (x, y))
        for number, cells in body:
            if any(cells[len(header) :]):
                raise ValueError(
                    f"line {number} has more cells than the header; quote any that holds a comma"
                )
            cells += [""] * (len(header) - len(cells))
        _check_decimal_mark([(n, cells[i]) for n, cells in body for i in columns], delimiter)
        moved: dict[Path, PureWindowsPath] = {}
        return [
            Row(
                (cells[x], cells[y]),
                (_find(cells[x], path, number, moved), _find(cells[y], path, number, moved)),
                _values({header[i]: cells[i] for i in columns}, number),
                None if group is None else _group(cells[group]),
            )
            for number, cells in body
        ]


def _is_image(cell: str) -> bool:
    return cell.lower().endswith((*folders.SUFFIXES, *folders.UNREADABLE, ".npy"))


def _text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(NOT_UTF8) from error
    if "\0" in text:  # UTF-16 with no byte-order mark.
        raise ValueError(NOT_UTF8)
    return text


def _lines(path: Path) -> tuple[str, list[Line]]:
    """The delimiter that gives a row with two image names, and the rows that are not blank."""
    text = _text(path)
    for delimiter in ",;\t|":
        file = io.StringIO(text)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        if any(sum(map(_is_image, cells)) > 1 for _, cells in lines):
            return delimiter, [line for line in lines if any(line[1])]
    raise ValueError(
        "no row names two images; separate cells by commas, semicolons or tabs, and give each "
        "name its extension, as in 007.png"
    )


def _header_and_body(lines: list[Line]) -> tuple[list[str], list[Line]]:
    """The header is the last full row above the first image name. Titles above it are skipped."""
    lines = [line for line in lines if not line[1][0].startswith("#") or any(line[1][1:])]
    start = next(index for index, (_, cells) in enumerate(lines) if any(map(_is_image, cells)))
    number, first = lines[start]
    headers = [cells for _, cells in lines[:start] if sum(map(bool, cells)) > 1]
    if headers:
        return headers[-1], [line for line in lines[start:] if line[1] != headers[-1]]
    if any(first[3:]) or not _is_image(first[0]):
        raise ValueError(f"line {number} needs a header above it, such as x,y,value")
    return ["x", "y", "value"], lines[start:]


def _image_columns(header: list[str], first: Line) -> tuple[int, int]:
    """The columns of x and y: as the header names them, or else left to right."""
    number, cells = first
    columns = [index for index, cell in enumerate(cells[: len(header)]) if _is_image(cell)]
    for ordered in ORDERED_WORDS:
        x, y = ([i for i in columns if word in words(header[i])] for word in ordered)
        if len(x) == len(y) == 1 and x != y:
            return x[0], y[0]
    if len(columns) != 2:
        raise ValueError(f"line {number} must name two images, under a header such as x,y")
    return columns[0], columns[1]


def _group_column(header: list[str], images: tuple[int, int]) -> int | None:
    """The column `group` or `group_id`. A longer name, such as `age_group`, means another thing."""
    titles = {i: words(title) - {"id"} for i, title in enumerate(header) if i not in images}
    columns = [i for i, title in titles.items() if title and title <= GROUP_WORDS]
    if len(columns) > 1:
        raise ValueError(f"two columns name groups in {header}")
    return columns[0] if columns else None


def _group(cell: str) -> str | None:
    return None if cell.lower() in NO_VALUE else cell


def _find(name: str, table: Path, number: int, moved: dict[Path, PureWindowsPath]) -> Path:
    """The file that `name` means. `moved` records the paths that came from another computer."""
    if not _is_image(name):
        raise ValueError(f"line {number} has {name!r} where the name of an image belongs")
    written = PureWindowsPath(name)
    # macOS stores accents apart from their letters, and other systems do not.
    spellings = (normalize(form, written.as_posix()) for form in ("NFC", "NFD"))
    paths = [table.parent / spelling for spelling in (written.as_posix(), *spellings)]
    path = next(filter(Path.is_file, paths), paths[0])
    if (written.drive or written.root) and not path.is_file():
        tails = (table.parent.joinpath(*written.parts[i:]) for i in range(1, len(written.parts)))
        path = next(filter(Path.is_file, tails), path)
        if moved.setdefault(path, written) != written:
            raise ValueError(f"{name} on line {number} and {moved[path]} would both be {path}")
    if not path.is_file():
        raise ValueError(f"line {number} names {name}, but there is no file {path}")
    return path


def _check_decimal_mark(cells: list[tuple[int, str]], delimiter: str) -> None:
    """A comma is a decimal mark, unless this file may mean thousands by it."""
    commas = [(number, cell) for number, cell in cells if "," in cell]
    grouped = all(re.fullmatch(r"\D?[1-9]\d{0,2},\d{3}\D?", cell) for _, cell in commas)
    if commas and (any("." in cell for _, cell in cells) or (grouped and delimiter != ";")):
        raise ValueError(
            "the comma in {1!r} on line {0} is ambiguous; ".format(*commas[0])
            + "write all values with a decimal point and no thousands separator"
        )


def _values(cells: dict[str, str], number: int) -> dict[str, float]:
    """A row's values, or none if the pair is unlabelled."""
    if all(cell.lower() in NO_VALUE for cell in cells.values()):
        return {}
    values = {}
    for title, cell in cells.items():
        try:
            values[title] = float(cell.replace(",", ".").replace("−", "-").removesuffix("°"))
        except ValueError:
            values[title] = math.nan
        if not math.isfinite(values[title]):
            raise ValueError(f"line {number} has {cell!r} under {title!r}, where a number belongs")
    return values
