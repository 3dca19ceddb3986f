"""Reading a manifest: a CSV file as people and spreadsheets save it."""

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import clean_name, name_key, printable

Choice = TypeVar("Choice")
MOST_BYTES = 200_000_000
_DELIMITERS = ",;\t|"
_HEADING_WITHIN_LINES = 20
_OTHER_NAMES = {
    **dict.fromkeys(["path", "filename", "scan"], "file"),
    **dict.fromkeys(["subject", "identity"], "person"),
    **dict.fromkeys(["filea", "path1", "scan1"], "file1"),
    **dict.fromkeys(["fileb", "path2", "scan2"], "file2"),
    "genuine": "same",
    "tag": "tags",
}


@dataclass(frozen=True)
class Row:
    """One row of a manifest, by column. `place` is its file and line, for messages."""

    place: str
    cells: dict[str, str]

    def required(self, column: str) -> str:
        if not self.cells.get(column):
            raise NasionError(f"{self.place}: the {column} is missing")
        return self.cells[column]

    def name(self, column: str) -> str:
        text = self.required(column)
        try:
            return clean_name(text)
        except NasionError as error:
            raise NasionError(f"{self.place}: {error}") from error

    def choice(self, column: str, choices: Mapping[str, Choice]) -> Choice:
        """The meaning of a cell that holds one of several words, ignoring case and how a number is formatted."""
        text = self.cells.get(column, "")
        key = name_key(text)
        with suppress(ValueError):
            key = f"{float(key.replace(',', '.')):g}"
        if key not in choices:
            listed = ", ".join(filter(None, choices))
            raise NasionError(f'{self.place}: {column} is "{printable(text)}", not one of {listed}')
        return choices[key]


def read_table(file: Path, *layouts: Sequence[str]) -> list[Row]:
    """The rows under the first line that has all the columns of one of the layouts. That line shows the delimiter."""
    try:
        if file.stat().st_size > MOST_BYTES:
            raise NasionError(f"{file}: a manifest has at most {MOST_BYTES // 10**6} MB")
        text = file.read_text("utf-8-sig")
        for skipped, line in enumerate(text.split("\n", _HEADING_WITHIN_LINES)[:_HEADING_WITHIN_LINES]):
            for delimiter in _DELIMITERS:
                heading = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                for layout in layouts:
                    if set(layout) <= set(columns := _columns(heading, layout)):
                        return _rows(file, text.split("\n", skipped)[-1], skipped, delimiter, columns)
    except OSError as error:
        raise NasionError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise NasionError(f'{file} is not UTF-8 text: in a spreadsheet, save it as "CSV UTF-8"') from error
    except csv.Error as error:
        raise NasionError(f"{file} is not a CSV file: {error}") from error
    expected = " or ".join(",".join(layout) for layout in layouts)
    raise NasionError(f"{file} has no heading with the columns {expected}")


def _columns(heading: Sequence[str], layout: Sequence[str]) -> list[str]:
    """The standard name of each column. Known names match whatever their case, spaces and underscores."""
    known = {*layout, "role", "tags"}
    names = [name_key(cell).lstrip("# ") for cell in heading]
    bare = [name.translate(dict.fromkeys(map(ord, " _-"))) for name in names]
    meant = [_OTHER_NAMES[name] if name in _OTHER_NAMES and _OTHER_NAMES[name] not in bare else name for name in bare]
    return [meaning if meaning in known else name for meaning, name in zip(meant, names, strict=True)]


def _rows(file: Path, text: str, skipped: int, delimiter: str, columns: list[str]) -> list[Row]:
    if twice := next((column for column in columns if column and columns.count(column) > 1), None):
        raise NasionError(f"{file}: two columns are called {twice}")
    reader, rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), []
    heading = [cell.strip() for cell in next(reader)]
    for record in reader:
        cells, place = [cell.strip() for cell in record], f"{file}, line {skipped + reader.line_num}"
        if not any(cells) or cells == heading or (cells[0].startswith("# ") and not any(cells[1:])):
            continue
        if any(cells[len(columns) :]):
            raise NasionError(
                f"{place}: there are more cells than columns; put quotes around text with a {delimiter!r}"
            )
        if any("\n" in cell for cell in cells) and text.count('"') % 2:
            raise NasionError(f"{place}: a quote is never closed")
        rows.append(Row(place, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))))
    if not rows:
        raise NasionError(f"{file} lists no scans")
    return rows
