"""What a gallery matches faces with: its samples' surfaces, the site's calibrations, and what is computed from them.

All of it is checked against checksums as it is read, since one flipped bit could give a stranger a name.
"""

import hashlib
from typing import Any

import numpy as np
from isal.isal_zlib import crc32

from nasion.pipeline.calibration import Calibration, site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.agreement import agreeing_samples
from nasion.pipeline.gallery.database import GalleryDatabase
from nasion.pipeline.gallery.reference_cache import References, VectorCache, edited
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.gallery.surface_codec import decode_surface
from nasion.pipeline.methods import Verifier
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.packing import from_msgpack, to_msgpack
from nasion.pipeline.support.storage import DamageError

# Describing a whole gallery anew takes a while, so the write lock is given up after this many people.
_PEOPLE_PER_WRITE = 32
# Reading every sample of a larger gallery would slow each command. A station checks them all in the background.
_SAMPLES_CHECKED_ON_OPENING = 1000
DAMAGED_SAMPLES = "SELECT sample_id FROM sample_marks WHERE mark = 'damaged'"
_WITH_A_SOUND_SAMPLE = f"SELECT DISTINCT person_id FROM samples WHERE id NOT IN ({DAMAGED_SAMPLES})"


class MatchingData(GalleryDatabase):
    """The part of a `Gallery` that knows people by id alone."""

    def surface(self, sample_id: int) -> RangeImage:
        """A sample's face surface, with its picture if it has one."""
        digest, encoded = self._of_sample("digest, CAST(surface AS BLOB)", sample_id)
        if surface_digest(encoded) != digest:
            raise DamageError(f"sample {sample_id} is damaged in {self.file}")
        return decode_surface(encoded)

    # Calibrations

    def calibrations(self) -> dict[str, Calibration]:
        """What the site has fitted, by method. A damaged calibration is left out, and `damage` reports it."""
        stored = self._stored_calibrations().items()
        return {method: from_msgpack(packed, Calibration) for method, packed in stored if packed is not None}

    def set_calibration(self, method: str, calibration: Calibration | None, by: str = "") -> None:
        """Store a method's calibration, or with None go back to the shipped model.

        A fitted model can describe people, so the old one is erased.
        """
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
                WHERE id > :after AND id NOT IN ({DAMAGED_SAMPLES}) {"AND person_id = :id" if person_id else ""}
                ORDER BY id LIMIT :limit"""
            for last, digest, encoded in db.execute(query, {"after": after, "limit": limit, "id": person_id}):
                if surface_digest(encoded) != digest:
                    damaged.append(last)
        for sample_id in damaged:
            self._mark_damaged(sample_id)
        return last

    def damage(self) -> list[str]:
        """A sentence for each sample and calibration that is known to be damaged. They name nobody."""
        samples = [
            f"sample {sample_id} is damaged in {self.file} and is not used: enrol its scan again, or remove it"
            for (sample_id,) in self.rows(DAMAGED_SAMPLES)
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
            query = f"SELECT id FROM samples WHERE person_id = ? AND id NOT IN ({DAMAGED_SAMPLES}) ORDER BY id"
            for (sample_id,) in self.rows(query, person_id):
                digest, encoded = self._of_sample("digest, CAST(surface AS BLOB)", sample_id)
                if surface_digest(encoded) != digest:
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

    def _mark_damaged(self, sample_id: int) -> None:
        with self.transaction(write=True) as db:
            for (person_id,) in self.rows("SELECT person_id FROM samples WHERE id = ?", sample_id):
                db.execute("INSERT OR IGNORE INTO sample_marks VALUES (?, 'damaged')", (sample_id,))
                self._drop_references(person_id)
                self._record("sample_damaged", person_id, "", sample_id=sample_id)

    def _drop_references(self, person_id: str) -> None:
        """Have a person described again, by every method, since their samples have changed."""
        self._db.execute("DELETE FROM person_references WHERE person_id = ?", (person_id,))

    def _stored_calibrations(self) -> dict[str, bytes | None]:
        """None for those that fail their checksum."""
        rows = self.rows("SELECT method, CAST(packed AS BLOB), checksum FROM calibrations")
        return {method: packed if packed and crc32(packed) == checksum else None for method, packed, checksum in rows}

    def _of_sample(self, columns: str, sample_id: int) -> Any:
        # As text, since a number that somebody typed can lie beyond SQLite's integers.
        if not (rows := self.rows(f"SELECT {columns} FROM samples WHERE id = ?", str(sample_id))):
            raise NasionError(f"there is no sample {sample_id} (`nasion people list NAME` shows a person's samples)")
        return rows[0]


def surface_digest(encoded_surface: bytes | None) -> bytes:
    """A sample's checksum, which also tells whether a scan is enrolled already."""
    return hashlib.sha256(encoded_surface or b"").digest()[:16]
