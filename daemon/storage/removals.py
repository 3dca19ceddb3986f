"""The record of whom a station has forgotten and what it has erased.

It is written before the work begins, so that interrupted work is finished later. It is a file of its own, so that it
outlives a restore and a damaged journal. It holds random ids, numbers and times, and no names.
"""

from pathlib import Path

from msgspec import Struct, field

from nasion.daemon.storage.json_files import read_stored, write_stored


class Erasure(Struct, frozen=True):
    """The events that lie within both a range of numbers and a range of time are erased."""

    first: int
    last: int
    since: float
    until: float
    # When it was asked for. This rises with each erasure.
    at: float
    by: str = ""
    # How many events there were, and the lowest and highest of their numbers.
    count: int = 0
    lowest: int = 0
    highest: int = 0


class Removals(Struct):
    """The record of what was forgotten and erased, which a restore must not bring back.

    `forgotten` says who forgot each person, by person id.
    """

    forgotten: dict[str, str] = field(default_factory=dict)
    erasures: list[Erasure] = field(default_factory=list)
    version: int = 1

    def merged(self, other: "Removals") -> "Removals":
        erasures = sorted({*self.erasures, *other.erasures}, key=lambda erasure: erasure.at)
        return Removals(other.forgotten | self.forgotten, erasures)


def read_removals(file: Path) -> Removals:
    what = "a record of removals (restore a backup, or delete the file)"
    return read_stored(file, Removals, what) if file.exists() else Removals()


def add_removals(file: Path, removals: Removals) -> None:
    """Merge removals into the record in `file`. Only the holder of the station's lock may call this."""
    known = read_removals(file)
    if (merged := known.merged(removals)) != known:
        write_stored(file, merged)
