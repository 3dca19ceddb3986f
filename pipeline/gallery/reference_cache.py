"""The gallery's cached templates and references, and the array of references that a snapshot holds.

Every vector is stored with a checksum. One that fails it counts as missing, and is computed again from the samples.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
from isal.isal_zlib import crc32

from nasion.pipeline.support.arrays import Floats

# Commands without the picture model and a station with it would otherwise replace each other's vectors.
_MODELS_KEPT = 2


class References(NamedTuple):
    """A row of `vectors` (people, length) for each person id."""

    person_ids: list[str]
    vectors: Floats


class VectorCache:
    """One model's vectors in the table of samples' templates, or in that of people's references."""

    def __init__(
        self, db: sqlite3.Connection, table: Literal["templates", "person_references"], method: str, model_id: str
    ) -> None:
        self._db = db
        self._table = table
        self._owner = "sample_id" if table == "templates" else "person_id"
        self._model = method, model_id
        self._model_checksum = crc32(f"{method}/{model_id}".encode())

    def owners(self) -> set[str]:
        """The ids that have a vector, sound or not."""
        query = f"SELECT {self._owner} FROM {self._table} WHERE method = ? AND model_id = ?"
        return {owner for (owner,) in self._db.execute(query, self._model)}

    def get(self, owner: str | int) -> Floats | None:
        return next((vector for _, vector in self._sound(f"{self._owner} = ? AND", owner)), None)

    def put(self, owner: str | int, vector: Floats) -> None:
        data = vector.astype("<f4").tobytes()
        row = owner, *self._model, self._checksum(owner, data), data
        self._db.execute(f"INSERT OR REPLACE INTO {self._table} VALUES (?, ?, ?, ?, ?)", row)
        newest_first = f"SELECT rowid FROM {self._table} WHERE {self._owner} = ? AND +method = ? ORDER BY rowid DESC"
        older = f"{newest_first} LIMIT -1 OFFSET {_MODELS_KEPT}"
        self._db.execute(f"DELETE FROM {self._table} WHERE rowid IN ({older})", (owner, self._model[0]))

    def read_all(self, wanted: set[str]) -> References:
        """The sound vectors of the wanted people, read straight into one array."""
        person_ids: list[str] = []
        vectors = np.empty((0, 0), np.float32)
        for person_id, vector in self._sound(""):
            if person_id in wanted:
                if not person_ids:
                    vectors = _with_room(len(wanted), len(vector))
                vectors[len(person_ids)] = vector
                person_ids.append(person_id)
        return References(person_ids, vectors[: len(person_ids)])

    def _sound(self, condition: str, *values: object) -> Iterator[tuple[str, Floats]]:
        # The plus signs keep SQLite from using the index by model, so that it reads the file in order.
        query = f"""SELECT {self._owner}, checksum, CAST(vector AS BLOB) FROM {self._table}
            WHERE {condition} +method = ? AND +model_id = ?"""
        for owner, checksum, data in self._db.execute(query, (*values, *self._model)):
            if data and checksum == self._checksum(owner, data):
                yield owner, np.frombuffer(data, "<f4")

    def _checksum(self, owner: str | int, data: bytes) -> int:
        """It covers the id and the model too, so that damage cannot give a vector to somebody else."""
        return int(crc32(data, crc32(str(owner).encode(), self._model_checksum)))


def edited(earlier: References, edits: Mapping[str, Floats | None], in_place: bool) -> References:
    """The references with some people's added, replaced or, for None, removed."""
    if not edits:
        return earlier
    person_ids = list(earlier.person_ids)
    rows = {person_id: row for row, person_id in enumerate(person_ids) if person_id in edits}
    fresh = {person_id: vector for person_id, vector in edits.items() if vector is not None}
    length = next(map(len, fresh.values()), earlier.vectors.shape[1])
    most_rows = len(person_ids) + len(fresh.keys() - rows.keys())
    vectors = earlier.vectors.base
    if not (in_place and isinstance(vectors, np.ndarray) and person_ids and len(vectors) >= most_rows):
        vectors = _with_room(most_rows, length)
        if person_ids:
            vectors[: len(person_ids)] = earlier.vectors
    for person_id, vector in fresh.items():
        row = rows.pop(person_id, len(person_ids))
        person_ids[row : row + 1] = [person_id]
        vectors[row] = vector
    # The rows that are left are those of removed people. The last row moves into each gap.
    for row in sorted(rows.values(), reverse=True):
        last = len(person_ids) - 1
        person_ids[row] = person_ids[last]
        vectors[row] = vectors[last]
        vectors[last] = 0
        person_ids.pop()
    return References(person_ids, vectors[: len(person_ids)])


def _with_room(rows: int, length: int) -> Floats:
    """Spare rows let enrolments be added without a copy. They take no memory until they are written."""
    return np.empty((rows + rows // 4 + 16, length), np.float32)
