"""Whose scan each file is: from its folder's name, from file names, or from a manifest."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from nasion.daemon.batch.inputs import expanded, person_of, scans_of_people
from nasion.daemon.evaluation.manifest import Row, read_table
from nasion.drivers.formats.files import is_scan_file
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import name_key, printable
from nasion.pipeline.metrics.trials import LabelledScan, Role, Trials, listed_pairs
from nasion.pipeline.support.files import natural_key

ROLES: dict[str, Role | None] = {
    "": None,
    **dict.fromkeys(["enrol", "enroll", "gallery", "target", "reference", "train"], "enrol"),
    **dict.fromkeys(["probe", "query", "test"], "probe"),
}
SAME = {
    **dict.fromkeys(["1", "yes", "y", "true", "same", "genuine"], True),
    **dict.fromkeys(["0", "no", "n", "false", "different", "impostor"], False),
}
_SCANS, _PAIRS = ("file", "person"), ("file1", "file2", "same")
# A column with more values than this holds something like dates, and no conditions to compare.
MOST_VALUES_OF_A_TAG = 30


def read_labels(scans: Path, pattern: str | None = None) -> list[LabelledScan] | Trials:
    """The labelled scans of a folder or a manifest, or the trials of a list of pairs."""
    if scans.is_dir():
        return _from_names(scans, pattern) if pattern else _from_folders(scans)
    if pattern:
        raise NasionError(f"--pattern reads the file names in a folder, and {scans} is not one")
    if is_scan_file(scans) and scans.suffix.lower() not in (".csv", ".tsv"):
        raise NasionError(f"{scans} is one scan: give a folder of them, or a CSV manifest")
    rows = read_table(scans, _SCANS, _PAIRS)
    return _from_manifest(rows, scans.parent) if "person" in rows[0].cells else _from_pairs(rows, scans.parent)


def _from_folders(folder: Path) -> list[LabelledScan]:
    scans = []
    for source in sorted(scans_of_people(folder), key=natural_key):
        try:
            scans.append(LabelledScan(source, person_of(source, folder)))
        except NasionError as error:
            raise NasionError(f"{source}: {error}, or say how names tell the person with --pattern") from error
    return scans


def _from_names(folder: Path, pattern: str) -> list[LabelledScan]:
    expression, rows = _compiled(pattern), []
    sources = sorted(expanded([str(folder)]), key=natural_key)
    for source in sources:
        relative = Path(source).relative_to(folder)
        if matched := expression.fullmatch("/".join(relative.parts[-1 - pattern.count("/") :])):
            rows.append(Row(source, matched.groupdict() | {"file": str(relative)}))
    if not rows:
        raise NasionError(f"no scan in {folder} matches {pattern}: one is called {Path(sources[0]).name}")
    if len(rows) < len(sources):
        print(
            f"Left out: {len(sources) - len(rows):,} of {len(sources):,} scans do not match the pattern.",
            file=sys.stderr,
        )
    return _from_manifest(rows, folder)


def _compiled(pattern: str) -> re.Pattern[str]:
    """A pattern as a regular expression, in which `{field}` is the shortest text that fits. Suffixes may follow."""
    pieces = re.split(r"(\{\w+\}|\*+|\?)", pattern)
    fields = [piece for piece in pieces[1::2] if piece.startswith("{")]
    if "{person}" not in fields or len(set(fields)) < len(fields) or not all(f[1:-1].isidentifier() for f in fields):
        raise NasionError(f"a pattern holds {{person}}, and each field once, as in '{{person}}d*.abs', not {pattern}")
    wildcards = {"*": "[^/]*", "?": "[^/]"}
    parts = (
        wildcards.get(piece[0], f"(?P<{piece[1:-1]}>[^/]+?)") if number % 2 else re.escape(piece)
        for number, piece in enumerate(pieces)
    )
    return re.compile("".join(parts) + r"(?:\.\w+)*", re.IGNORECASE)


def _from_manifest(rows: Sequence[Row], folder: Path) -> list[LabelledScan]:
    scans: dict[Path, LabelledScan] = {}
    spellings: dict[str, str] = {}
    for row, tags in zip(rows, _tags(rows, {*_SCANS, "role"}), strict=True):
        file, person = _file(row, "file", folder), row.name("person")
        scan = LabelledScan(str(file), spellings.setdefault(name_key(person), person), row.choice("role", ROLES), tags)
        if scans.setdefault(file.resolve(), scan) != scan:
            raise NasionError(f"{row.place}: {row.cells['file']} is listed before, with other labels")
    return list(scans.values())


def _from_pairs(rows: Sequence[Row], folder: Path) -> Trials:
    """The trials of a list of pairs. Scans that a chain of `same` pairs joins are one person."""
    from scipy.cluster.hierarchy import DisjointSet

    numbers: dict[Path, int] = {}
    pairs = []
    for row in rows:
        first, second = (numbers.setdefault(_file(row, column, folder), len(numbers)) for column in _PAIRS[:2])
        if first == second:
            raise NasionError(f"{row.place}: a scan is paired with itself")
        pairs.append((first, second))
    people, same = DisjointSet(numbers.values()), [row.choice("same", SAME) for row in rows]
    for pair, is_same in zip(pairs, same, strict=True):
        if is_same:
            people.merge(*pair)
    for row, pair, is_same in zip(rows, pairs, same, strict=True):
        if not is_same and people.connected(*pair):
            raise NasionError(f"{row.place}: other rows make these two scans the same person")
    labels: dict[int, str] = {}
    scans = [
        LabelledScan(str(file), labels.setdefault(people[number], f"person {len(labels) + 1}"))
        for file, number in numbers.items()
    ]
    return listed_pairs(scans, pairs, _tags(rows, set(_PAIRS)))


def _file(row: Row, column: str, folder: Path) -> Path:
    file = folder / row.required(column).replace("\\", "/")
    try:
        file.stat()
    except (OSError, ValueError) as error:
        raise NasionError(
            f"{row.place}: {printable(str(file))} cannot be found; paths start from the manifest's folder"
        ) from error
    return file


def _tags(rows: Sequence[Row], other_columns: set[str]) -> list[tuple[str, ...]]:
    """Each row's tags: those in its `tags` cell, and "column: value" for each further column."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for column in row.cells.keys() - other_columns - {"tags", ""}:
            values[column][row.cells[column].casefold()] += 1
    columns = sorted(c for c, counts in values.items() if len(counts) <= min(MOST_VALUES_OF_A_TAG, len(rows) - 1))
    return [
        (
            *filter(None, map(name_key, re.split("[;,|]", row.cells.get("tags", "")))),
            *(f"{column}: {name_key(row.cells[column])}" for column in columns if row.cells.get(column)),
        )
        for row in rows
    ]
