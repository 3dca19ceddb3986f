"""The enrolled people: their names, the face surfaces that they were enrolled with, and the site's calibration."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from msgspec import Struct

from nasion.pipeline.calibration import Calibration, site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.agreement import agreeing_samples
from nasion.pipeline.gallery.database import GalleryDatabase
from nasion.pipeline.gallery.names import clean_name, name_key, printable
from nasion.pipeline.gallery.reference_cache import References, VectorCache, edited
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.gallery.spelling import file_names_spelling
from nasion.pipeline.gallery.surface_codec import decode_surface, encode_surface
from nasion.pipeline.methods import Verifier
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.packing import from_msgpack, to_msgpack
from nasion.pipeline.support.storage import DamageError

# Describing a whole gallery anew takes a while, so the write lock is given up after this many people.
_PEOPLE_PER_WRITE = 32
# Reading every sample of a larger gallery would slow each command. A station checks them all in the background.
_SAMPLES_CHECKED_ON_OPENING = 1000
_DAMAGED_SAMPLES = "SELECT sample_id FROM sample_marks WHERE mark = 'damaged'"
_WITH_A_SOUND_SAMPLE = f"SELECT DISTINCT person_id FROM samples WHERE id NOT IN ({_DAMAGED_SAMPLES})"
_SAMPLES = f"""SELECT person_id, id, enrolled_at, quality, origin,
    id IN (SELECT sample_id FROM sample_marks WHERE mark = 'unlike'), id IN ({_DAMAGED_SAMPLES}) FROM samples"""


class Sample(Struct, frozen=True):
    """One enrolled scan. `origin` says where it came from, for people to read.

    A sample that is `unlike` its person's others, or `damaged` in the file, is not used for naming.
    """

    id: int
    enrolled_at: str
    quality: float
    origin: str
    unlike: bool = False
    damaged: bool = False


class Person(Struct, frozen=True):
    """An enrolled person. The id is random, so no other person, in this gallery or another, ever has it."""

    id: str
    name: str
    samples: list[Sample]


class Gallery(GalleryDatabase):
    """The people whom nasion can name, kept in a folder. Several processes may read and edit it at once."""

    # People and samples

    def names(self) -> dict[str, str]:
        """Names by person id."""
        return dict(self.rows("SELECT id, name FROM people"))

    def update_names(self, names: dict[str, str], after: int) -> None:
        """Bring `names`, which were right at the edit numbered `after`, up to date in place."""
        with self.transaction():
            changed = self._changed_since(after)
            for person_id in list(names) if changed is None else changed:
                names.pop(person_id, None)
            for person_id in changed or ():
                names.update(self.rows("SELECT id, name FROM people WHERE id = ?", person_id))
            if changed is None:
                names.update(self.names())

    def people(self) -> list[Person]:
        """Everyone, by name."""
        with self.transaction():
            samples = self._samples("ORDER BY id")
            rows = self.rows("SELECT id, name FROM people ORDER BY name_key")
        return [Person(person_id, name, samples[person_id]) for person_id, name in rows]

    def person(self, person_id: str) -> Person:
        with self.transaction():
            return Person(person_id, self.name_of(person_id), self.samples(person_id))

    def samples(self, person_id: str) -> list[Sample]:
        """A person's samples, oldest first."""
        return self._samples("WHERE person_id = ? ORDER BY id", person_id)[person_id]

    def surface(self, sample_id: int) -> RangeImage:
        """A sample's face surface, with its picture if it has one."""
        digest, encoded = self._of_sample("digest, CAST(surface AS BLOB)", sample_id)
        if _digest(encoded) != digest:
            raise DamageError(f"sample {sample_id} is damaged in {self.file}")
        return decode_surface(encoded)

    def id_of(self, name: str) -> str | None:
        rows = self.rows("SELECT id FROM people WHERE name_key = ?", name_key(clean_name(name)))
        return rows[0][0] if rows else None

    def find(self, name: str) -> str:
        """The id of someone who has to be enrolled."""
        if (person_id := self.id_of(name)) is None:
            raise NasionError(f'nobody is enrolled as "{clean_name(name)}" (`nasion people list` shows who is)')
        return person_id

    def name_of(self, person_id: str) -> str:
        if not (rows := self.rows("SELECT name FROM people WHERE id = ?", person_id)):
            raise NasionError(f"nobody is enrolled with the id {printable(person_id)}")
        return str(rows[0][0])

    def sample_with(self, person_id: str, surface: RangeImage) -> int | None:
        """The id of that person's sound sample with this very surface."""
        query = f"SELECT id FROM samples WHERE person_id = ? AND digest = ? AND id NOT IN ({_DAMAGED_SAMPLES})"
        rows = self.rows(query, person_id, _digest(encode_surface(surface)))
        return rows[0][0] if rows else None

    # Edits

    def add(
        self,
        name: str,
        surface: RangeImage,
        quality: float,
        origin: str = "",
        by: str = "",
        *,
        overridden: Sequence[str] = (),
    ) -> tuple[str, int]:
        """Store a sample under a name, new or not, and give the person's id and its own.

        This checks nothing: `enrol` applies the gates, and says in `overridden` which of them were forced.
        """
        name = clean_name(name)
        with self.transaction(write=True) as db:
            person_id = self.id_of(name) or secrets.token_hex(8)
            db.execute("INSERT OR IGNORE INTO people VALUES (?, ?, ?)", (person_id, name, name_key(name)))
            return person_id, self.add_sample(person_id, surface, quality, origin, by, overridden=overridden)

    def add_sample(
        self,
        person_id: str,
        surface: RangeImage,
        quality: float,
        origin: str = "",
        by: str = "",
        *,
        overridden: Sequence[str] = (),
    ) -> int:
        """As `add`, for an enrolled person by id. Adding the scan of a damaged sample again mends that sample."""
        encoded = encode_surface(surface)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self.transaction(write=True) as db:
            self.name_of(person_id)
            new_person = not self.rows("SELECT 1 FROM samples WHERE person_id = ? LIMIT 1", person_id)
            ((sample_id,),) = db.execute(
                """INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (person_id, digest)
                DO UPDATE SET quality = excluded.quality, surface = excluded.surface RETURNING id""",
                (person_id, now, round(float(quality), 4), printable(origin), _digest(encoded), encoded),
            )
            db.execute("DELETE FROM sample_marks WHERE sample_id = ?", (sample_id,))
            db.execute("DELETE FROM person_references WHERE person_id = ?", (person_id,))
            details: dict[str, Any] = {
                "sample_id": sample_id,
                "new_person": new_person,
                "overridden": " ".join(overridden),
            }
            self._record("enrolled", person_id, by, **details)
        return int(sample_id)

    def rename(self, person_id: str, name: str, by: str = "") -> None:
        name = clean_name(name)
        with self.transaction(write=True) as db:
            old_name = self.name_of(person_id)
            if self.id_of(name) not in (None, person_id):
                raise NasionError(f'someone else is already enrolled as "{name}"')
            db.execute("UPDATE people SET name = ?, name_key = ? WHERE id = ?", (name, name_key(name), person_id))
            self._record("renamed", person_id, by, old_name=old_name)

    def remove_sample(self, sample_id: int, by: str = "") -> str:
        """Remove a sample that is not its person's last, and give that person's id."""
        with self.transaction(write=True) as db:
            (person_id,) = self._of_sample("person_id", sample_id)
            if len(self.samples(person_id)) == 1:
                raise NasionError(
                    f'sample {sample_id} is the only one of "{self.name_of(person_id)}": '
                    "enrol another first, or forget the person"
                )
            db.execute("DELETE FROM samples WHERE id = ?", (sample_id,))
            db.execute("DELETE FROM person_references WHERE person_id = ?", (person_id,))
            self._record("sample_removed", person_id, by, sample_id=sample_id)
        return str(person_id)

    def forget(self, person_id: str, by: str = "", wipe: bool = True) -> None:
        """Erase a person. What stays is the record that their random id was forgotten.

        Without `wipe`, overwriting their last bytes is left to a later call of `wipe`.
        """
        with self.transaction(write=True):
            self.name_of(person_id)
            self.adopt_forgotten({person_id: by})
        if wipe:
            self.wipe()

    def adopt_forgotten(self, forgotten: Mapping[str, str]) -> None:
        """Record as forgotten the people whom another gallery has `forgotten`, and erase those who are here."""
        with self.transaction(write=True) as db:
            for person_id, by in forgotten.items():
                if self.rows("SELECT 1 FROM changes WHERE person_id = ? AND kind = 'forgotten'", person_id):
                    continue
                names = self.rows("SELECT old_name FROM changes WHERE person_id = ? AND old_name NOT NULL", person_id)
                names += db.execute("DELETE FROM people WHERE id = ? RETURNING name", (person_id,)).fetchall()
                self._record_forgetting(person_id, [name for (name,) in names], by)
                if names:
                    self._blank_origins([name for (name,) in names])

    # Calibrations

    def calibrations(self) -> dict[str, Calibration]:
        """What the site has fitted, by method. A damaged calibration is left out, and `damage` reports it."""
        stored = self._stored_calibrations().items()
        return {method: from_msgpack(packed, Calibration) for method, packed in stored if packed is not None}

    def set_calibration(self, method: str, calibration: Calibration | None, by: str = "") -> None:
        """None goes back to the shipped model. A fitted model can describe people, so the old one is erased."""
        with self.transaction(write=True) as db:
            db.execute("DELETE FROM calibrations WHERE method = ?", (method,))
            if calibration is not None:
                packed = to_msgpack(calibration)
                db.execute("INSERT INTO calibrations VALUES (?, ?, ?)", (method, packed, crc32(packed)))
            self._record("calibrated", None, by)
            self._order_wipe()
        self.wipe()

    # Damage

    def check_samples(self, after: int = 0, limit: int = -1, person_id: str | None = None) -> int | None:
        """Mark the damaged ones among the samples numbered above `after`. Gives the last number, if there was any."""
        last = None
        damaged = []
        with self.transaction() as db:
            query = f"""SELECT id, digest, CAST(surface AS BLOB) FROM samples
                WHERE id > :after AND id NOT IN ({_DAMAGED_SAMPLES}) {"AND person_id = :id" if person_id else ""}
                ORDER BY id LIMIT :limit"""
            for last, digest, encoded in db.execute(query, {"after": after, "limit": limit, "id": person_id}):
                if _digest(encoded) != digest:
                    damaged.append(last)
        for sample_id in damaged:
            self._mark_damaged(sample_id)
        return last

    def damage(self) -> list[str]:
        """A sentence for each sample and calibration that is known to be damaged. They name nobody."""
        samples = [
            f"sample {sample_id} is damaged in {self.file} and is not used: enrol its scan again, or remove it"
            for (sample_id,) in self.rows(_DAMAGED_SAMPLES)
        ]
        return samples + [
            f"the {method} method's calibration is damaged in {self.file} and is not used: calibrate again, or reset it"
            for method, packed in self._stored_calibrations().items()
            if packed is None
        ]

    # Templates and references

    def snapshot(self, method: str = "default", earlier: Snapshot | None = None, reuse: bool = False) -> Snapshot:
        """Everyone's reference. Those that are not cached for this method's model are computed and kept.

        Given an `earlier` snapshot, only the people who have changed since are read. With `reuse` its array is edited
        in place rather than copied, and `earlier` must not be used again. A person with no sound sample is left out.
        """
        if earlier is None:
            self.check_samples(limit=_SAMPLES_CHECKED_ON_OPENING)
        while True:
            with self.transaction() as db:
                number = self.number
                calibrations = self.calibrations()
                verifier = site_verifier(method, calibrations)
                cache = VectorCache(db, "person_references", method, verifier.model_id)
                same_model = earlier and (earlier.method, earlier.model_id) == (method, verifier.model_id)
                changed = self._changed_since(earlier.number, but="renamed") if earlier and same_model else None
                if earlier and changed is not None:
                    references, missing = self._follow_edits(cache, earlier, changed, reuse)
                else:
                    references, missing = self._read_references(cache)
            if references is not None:
                return Snapshot(number, method, verifier.model_id, *references, calibrations)
            for start in range(0, len(missing), _PEOPLE_PER_WRITE):
                with self.transaction(write=True):
                    for person_id in missing[start : start + _PEOPLE_PER_WRITE]:
                        self.describe(person_id, method, verifier)

    def describe(self, person_id: str, method: str, verifier: Verifier) -> Floats | None:
        """Compute a person's reference from the samples that agree, and keep it. None if they have no sound sample."""
        with self.transaction(write=True) as db:
            by_sample = self.templates(person_id, method, verifier)
            if not by_sample:
                return None
            templates = np.stack(list(by_sample.values()))
            agreeing = agreeing_samples(verifier, templates)
            if method == "default":
                rows = [(sample_id,) for sample_id in by_sample]
                db.executemany("DELETE FROM sample_marks WHERE sample_id = ? AND mark = 'unlike'", rows)
                unlike = [row for row, agrees in zip(rows, agreeing, strict=True) if not agrees]
                db.executemany("INSERT INTO sample_marks VALUES (?, 'unlike')", unlike)
            reference = verifier.reference(templates[agreeing]).astype("<f4")
            VectorCache(db, "person_references", method, verifier.model_id).put(person_id, reference)
        return reference

    def templates(self, person_id: str, method: str, verifier: Verifier) -> dict[int, Floats]:
        """The templates of a person's sound samples by sample id, oldest first."""
        templates = {}
        with self.transaction(write=True) as db:
            cache = VectorCache(db, "templates", method, verifier.model_id)
            query = f"SELECT id FROM samples WHERE person_id = ? AND id NOT IN ({_DAMAGED_SAMPLES}) ORDER BY id"
            for (sample_id,) in self.rows(query, person_id):
                digest, encoded = self._of_sample("digest, CAST(surface AS BLOB)", sample_id)
                if _digest(encoded) != digest:
                    self._mark_damaged(sample_id)
                    continue
                template = cache.get(sample_id)
                if template is None:
                    template = verifier.template(decode_surface(encoded)).astype("<f4")
                    cache.put(sample_id, template)
                templates[sample_id] = template
        return templates

    def _read_references(self, cache: VectorCache) -> tuple[References | None, list[str]]:
        """Everyone's references, or else the people who have to be described first."""
        wanted = {person_id for (person_id,) in self.rows(_WITH_A_SOUND_SAMPLE)}
        missing = wanted - cache.owners()
        if not missing:
            references = cache.read_all(wanted)
            if not (missing := wanted.difference(references.person_ids)):
                return references, []
        query = "SELECT id FROM people ORDER BY rowid"
        in_order = [person_id for (person_id,) in self.rows(query) if person_id in missing]
        if len(in_order) < len(missing):
            raise DamageError(f"the gallery {self.file} is damaged: some samples belong to nobody; restore a backup")
        return None, in_order

    def _follow_edits(
        self, cache: VectorCache, earlier: Snapshot, changed: set[str], reuse: bool
    ) -> tuple[References | None, list[str]]:
        """As `_read_references`, from an earlier snapshot and the people who have `changed` since."""
        edits = {person_id: cache.get(person_id) for person_id in sorted(changed)}
        without = [person_id for person_id, vector in edits.items() if vector is None]
        query = f"{_WITH_A_SOUND_SAMPLE} AND person_id = ?"
        if missing := [person_id for person_id in without if self.rows(query, person_id)]:
            return None, missing
        return edited(References(earlier.person_ids, earlier.references), edits, reuse), []

    def _changed_since(self, number: int, but: str = "") -> set[str] | None:
        """The people who were edited after an edit's number. None if the whole file has been replaced since."""
        changes = self.changes(number) if self.has_change(number) else None
        if changes is None or any(change.kind == "restored" for change in changes):
            return None
        return {change.person_id for change in changes if change.person_id and change.kind != but}

    def _blank_origins(self, names: list[str]) -> None:
        """Somebody else may have been enrolled from a file that is named after a forgotten person too."""
        origins = self.rows("SELECT id, origin FROM samples WHERE origin != ''")
        spelling = file_names_spelling(names, {origin for _, origin in origins}, lambda: self.names().values())
        rows = [(sample_id,) for sample_id, origin in origins if origin in spelling]
        self._db.executemany("UPDATE samples SET origin = '' WHERE id = ?", rows)

    def _mark_damaged(self, sample_id: int) -> None:
        with self.transaction(write=True) as db:
            for (person_id,) in self.rows("SELECT person_id FROM samples WHERE id = ?", sample_id):
                db.execute("INSERT OR IGNORE INTO sample_marks VALUES (?, 'damaged')", (sample_id,))
                db.execute("DELETE FROM person_references WHERE person_id = ?", (person_id,))
                self._record("sample_damaged", person_id, "", sample_id=sample_id)

    def _stored_calibrations(self) -> dict[str, bytes | None]:
        """None for those that fail their checksum."""
        rows = self.rows("SELECT method, CAST(packed AS BLOB), checksum FROM calibrations")
        return {method: packed if packed and crc32(packed) == checksum else None for method, packed, checksum in rows}

    def _samples(self, condition: str, *values: object) -> dict[str, list[Sample]]:
        by_person = defaultdict(list)
        for person_id, sample_id, at, quality, origin, unlike, damaged in self.rows(f"{_SAMPLES} {condition}", *values):
            by_person[person_id].append(Sample(sample_id, at, quality, origin, bool(unlike), bool(damaged)))
        return by_person

    def _of_sample(self, columns: str, sample_id: int) -> Any:
        # As text, since a number that somebody typed can lie beyond SQLite's integers.
        if not (rows := self.rows(f"SELECT {columns} FROM samples WHERE id = ?", str(sample_id))):
            raise NasionError(f"there is no sample {sample_id} (`nasion people list NAME` shows a person's samples)")
        return rows[0]


def _digest(encoded_surface: bytes | None) -> bytes:
    """A sample's checksum, which also tells whether a scan is enrolled already."""
    return hashlib.sha256(encoded_surface or b"").digest()[:16]
