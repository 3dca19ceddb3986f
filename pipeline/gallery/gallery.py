"""The enrolled people: their names, the face surfaces that they were enrolled with, and the site's calibration."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Any

import numpy as np
from msgspec import Struct

from nasion.pipeline.calibration import Calibration, site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.database import GalleryDatabase
from nasion.pipeline.gallery.names import clean_name, name_key, printable
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.gallery.surface_codec import decode_surface, encode_surface
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.packing import from_msgpack, to_msgpack
from nasion.pipeline.verification.method import Verifier

# Describing a whole gallery anew takes a while, so the write lock is given up after this many people.
_PEOPLE_PER_WRITE = 32


class Sample(Struct, frozen=True):
    """One enrolled scan. `origin` says where it came from, for people to read."""

    id: int
    enrolled_at: str
    quality: float
    origin: str


class Person(Struct, frozen=True):
    id: str
    name: str
    samples: list[Sample]


class Gallery(GalleryDatabase):
    """A person's id is random, so no other person, in this gallery or another, ever has it."""

    def names(self) -> dict[str, str]:
        """Names by person id."""
        with self.transaction() as db:
            return dict(db.execute("SELECT id, name FROM people"))

    def people(self) -> list[Person]:
        """Everyone, by name."""
        with self.transaction() as db:
            rows = db.execute("SELECT id, name FROM people ORDER BY name_key").fetchall()
            return [Person(person_id, name, self.samples(person_id)) for person_id, name in rows]

    def person(self, person_id: str) -> Person:
        with self.transaction():
            return Person(person_id, self.name_of(person_id), self.samples(person_id))

    def samples(self, person_id: str) -> list[Sample]:
        with self.transaction() as db:
            query = "SELECT id, enrolled_at, quality, origin FROM samples WHERE person_id = ? ORDER BY id"
            return [Sample(*row) for row in db.execute(query, (person_id,))]

    def surface(self, sample_id: int) -> RangeImage:
        return decode_surface(self._of_sample("surface", sample_id))

    def id_of(self, name: str) -> str | None:
        with self.transaction() as db:
            row = db.execute("SELECT id FROM people WHERE name_key = ?", (name_key(clean_name(name)),)).fetchone()
        return row[0] if row else None

    def find(self, name: str) -> str:
        """The id of someone who has to be enrolled."""
        if (person_id := self.id_of(name)) is None:
            raise NasionError(f'nobody is enrolled as "{clean_name(name)}": `nasion people list` shows who is')
        return person_id

    def name_of(self, person_id: str) -> str:
        with self.transaction() as db:
            row = db.execute("SELECT name FROM people WHERE id = ?", (person_id,)).fetchone()
        if row is None:
            raise NasionError(f"nobody is enrolled with the id {printable(person_id)}")
        return str(row[0])

    def sample_with(self, person_id: str, surface: RangeImage) -> int | None:
        """The id of that person's sample with this very surface."""
        with self.transaction() as db:
            query = "SELECT id FROM samples WHERE person_id = ? AND digest = ?"
            row = db.execute(query, (person_id, _digest(encode_surface(surface)))).fetchone()
        return row[0] if row else None

    def add(self, name: str, surface: RangeImage, quality: float, origin: str = "", by: str = "") -> tuple[str, int]:
        """Store a sample and give the person's id and its own. This checks nothing: `enrol` holds the gates."""
        name, encoded = clean_name(name), encode_surface(surface)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self.transaction(write=True) as db:
            person_id = self.id_of(name) or secrets.token_hex(8)
            db.execute("INSERT OR IGNORE INTO people VALUES (?, ?, ?)", (person_id, name, name_key(name)))
            db.execute("DELETE FROM person_references WHERE person_id = ?", (person_id,))
            ((sample_id,),) = db.execute(
                """INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?)
                ON CONFLICT (person_id, digest) DO UPDATE SET quality = excluded.quality RETURNING id""",
                (person_id, now, round(float(quality), 4), printable(origin), _digest(encoded), encoded),
            )
            self._record("enrolled", person_id, by)
        return person_id, sample_id

    def rename(self, person_id: str, name: str, by: str = "") -> None:
        name = clean_name(name)
        with self.transaction(write=True) as db:
            self.name_of(person_id)
            if self.id_of(name) not in (None, person_id):
                raise NasionError(f'someone else is already enrolled as "{name}"')
            db.execute("UPDATE people SET name = ?, name_key = ? WHERE id = ?", (name, name_key(name), person_id))
            self._record("renamed", person_id, by)

    def remove_sample(self, sample_id: int, by: str = "") -> str:
        """Gives the id of the person whose sample it was."""
        with self.transaction(write=True) as db:
            person_id: str = self._of_sample("person_id", sample_id)
            if len(self.samples(person_id)) == 1:
                raise NasionError(
                    f'sample {sample_id} is the only one of "{self.name_of(person_id)}": '
                    "enrol another first, or forget the person"
                )
            db.execute("DELETE FROM samples WHERE id = ?", (sample_id,))
            db.execute("DELETE FROM person_references WHERE person_id = ?", (person_id,))
            self._record("sample_removed", person_id, by)
        return person_id

    def forget(self, person_id: str, by: str = "") -> None:
        """Leave no byte of a person in the file, but for the record that their random id was forgotten."""
        with self.transaction(write=True) as db:
            self.name_of(person_id)
            db.execute("DELETE FROM people WHERE id = ?", (person_id,))
            self._record("forgotten", person_id, by)
            db.execute("DELETE FROM changes WHERE person_id = ? AND kind != 'forgotten'", (person_id,))
        self._rewrite()

    def calibrations(self) -> dict[str, Calibration]:
        """What the site has fitted, by method."""
        with self.transaction() as db:
            return {
                method: from_msgpack(packed, Calibration) for method, packed in db.execute("SELECT * FROM calibrations")
            }

    def set_calibration(self, method: str, calibration: Calibration | None, by: str = "") -> None:
        """None goes back to the shipped model. A fitted model can describe people, so the old one is erased."""
        with self.transaction(write=True) as db:
            db.execute("DELETE FROM calibrations WHERE method = ?", (method,))
            if calibration is not None:
                db.execute("INSERT INTO calibrations VALUES (?, ?)", (method, to_msgpack(calibration)))
            self._record("calibrated", None, by)
        self._rewrite()

    def snapshot(self, method: str = "default", earlier: Snapshot | None = None) -> Snapshot:
        """Everyone's reference. Those that this method's model has not described yet are computed and kept.

        Given an `earlier` snapshot, only the people who have changed since are read.
        """
        while True:
            calibrations = self.calibrations()
            verifier = site_verifier(method, calibrations)
            with self.transaction() as db:
                query = """SELECT id FROM people EXCEPT
                    SELECT person_id FROM person_references WHERE method = ? AND model_id = ?"""
                missing = [person_id for (person_id,) in db.execute(query, (method, verifier.model_id))]
                if not missing and to_msgpack(self.calibrations()) == to_msgpack(calibrations):
                    known = earlier and earlier.model_id == verifier.model_id and self._has_change(earlier.number)
                    references = self._references_since(earlier) if earlier and known else self._references(method)
                    return Snapshot(self.number, method, verifier.model_id, *references, calibrations)
            for start in range(0, len(missing), _PEOPLE_PER_WRITE):
                with self.transaction(write=True):
                    for person_id in missing[start : start + _PEOPLE_PER_WRITE]:
                        self.describe(person_id, method, verifier)

    def describe(self, person_id: str, method: str, verifier: Verifier) -> Floats | None:
        """Compute a person's reference and keep it. None if they have been forgotten meanwhile."""
        with self.transaction(write=True) as db:
            templates = [self._template(sample.id, method, verifier) for sample in self.samples(person_id)]
            if not templates:
                return None
            reference = verifier.reference(np.stack(templates)).astype("<f4")
            row = person_id, method, verifier.model_id, reference.tobytes()
            db.execute("INSERT OR REPLACE INTO person_references VALUES (?, ?, ?, ?)", row)
        return reference

    def _template(self, sample_id: int, method: str, verifier: Verifier) -> Floats:
        key = sample_id, method, verifier.model_id
        query = "SELECT vector FROM templates WHERE sample_id = ? AND method = ? AND model_id = ?"
        if kept := self._db.execute(query, key).fetchone():
            return np.frombuffer(kept[0], "<f4")
        template = verifier.template(self.surface(sample_id)).astype("<f4")
        self._db.execute("INSERT OR REPLACE INTO templates VALUES (?, ?, ?, ?)", (*key, template.tobytes()))
        return template

    def _references(self, method: str) -> tuple[list[str], Floats]:
        person_ids, vectors = [], bytearray()
        query = "SELECT person_id, vector FROM person_references WHERE +method = ? ORDER BY rowid"
        for person_id, vector in self._db.execute(query, (method,)):
            person_ids.append(person_id)
            vectors += vector
        return person_ids, np.frombuffer(vectors, "<f4").reshape(len(person_ids), -1 if person_ids else 0)

    def _references_since(self, earlier: Snapshot) -> tuple[list[str], Floats]:
        changed = {change.person_id for change in self.changes(earlier.number) if change.kind != "renamed"} - {None}
        if not changed:
            return earlier.person_ids, earlier.references
        query = "SELECT person_id, vector FROM person_references WHERE person_id = ? AND method = ?"
        fresh = dict(row for person_id in changed for row in self._db.execute(query, (person_id, earlier.method)))
        kept = {id_: row for id_, row in zip(earlier.person_ids, earlier.references, strict=True) if id_ not in changed}
        rows = [*kept.values(), *(np.frombuffer(vector, "<f4") for vector in fresh.values())]
        return [*kept, *fresh], np.array(rows, np.float32, ndmin=2)[: len(rows)]

    def _has_change(self, number: int) -> bool:
        """Not so if the file has been replaced by a backup or by another gallery."""
        return bool(self._db.execute("SELECT 1 FROM changes WHERE number = ?", (number,)).fetchone())

    def _of_sample(self, column: str, sample_id: int) -> Any:
        with self.transaction() as db:
            row = db.execute(f"SELECT {column} FROM samples WHERE id = ?", (str(sample_id),)).fetchone()
        if row is None:
            raise NasionError(f"there is no sample {sample_id}: `nasion people list NAME` shows a person's samples")
        return row[0]


def _digest(encoded_surface: bytes) -> bytes:
    return hashlib.sha256(encoded_surface).digest()[:16]
