"""The enrolled people: their names and samples, and the edits that can be made to them."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.matching_data import DAMAGED_SAMPLES, MatchingData, surface_digest
from nasion.pipeline.gallery.names import clean_name, name_key, printable
from nasion.pipeline.gallery.spelling import file_names_spelling
from nasion.pipeline.gallery.surface_codec import encode_surface
from nasion.pipeline.range_image import RangeImage

_SAMPLES = f"""SELECT person_id, id, enrolled_at, quality, origin,
    id IN (SELECT sample_id FROM sample_marks WHERE mark = 'unlike'), id IN ({DAMAGED_SAMPLES}) FROM samples"""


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


class Gallery(MatchingData):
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

    def all_names_of(self, person_id: str) -> list[str]:
        """Every name that somebody is known to have had, each once. The latest is last."""
        query = "SELECT old_name FROM changes WHERE person_id = ? AND old_name NOT NULL ORDER BY number DESC"
        latest_first = self.rows("SELECT name FROM people WHERE id = ?", person_id) + self.rows(query, person_id)
        return [name for (name,) in reversed(dict.fromkeys(latest_first))]

    def sample_with(self, person_id: str, surface: RangeImage) -> int | None:
        """The id of that person's sound sample with this very surface."""
        query = f"SELECT id FROM samples WHERE person_id = ? AND digest = ? AND id NOT IN ({DAMAGED_SAMPLES})"
        rows = self.rows(query, person_id, surface_digest(encode_surface(surface)))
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
                (person_id, now, round(float(quality), 4), printable(origin), surface_digest(encoded), encoded),
            )
            db.execute("DELETE FROM sample_marks WHERE sample_id = ?", (sample_id,))
            self._drop_references(person_id)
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
            self._drop_references(person_id)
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
            for person_id, by in self._with_dropped_namesakes(forgotten).items():
                if self.rows("SELECT 1 FROM changes WHERE person_id = ? AND kind = 'forgotten'", person_id):
                    continue
                names = self.all_names_of(person_id)
                db.execute("DELETE FROM people WHERE id = ?", (person_id,))
                self._record_forgetting(person_id, names, by)
                if names:
                    self._blank_origins(names)

    # People whom a restore dropped

    def record_dropped(self, person_id: str, names: Sequence[str], by: str) -> None:
        """Keep the `all_names_of` somebody whom this backup lacks, so that they can still be forgotten by name."""
        with self.transaction(write=True) as db:
            db.execute("DELETE FROM changes WHERE person_id = ? AND kind = 'dropped'", (person_id,))
            for name in names:
                self._record("dropped", person_id, by, old_name=name)

    def dropped_ids(self, name: str) -> list[str]:
        """The ids of those who had this name when a restore dropped them."""
        query = "SELECT person_id, old_name, max(number) FROM changes WHERE kind = 'dropped' GROUP BY person_id"
        return [person_id for person_id, latest, _ in self.rows(query) if name_key(latest) == name_key(name)]

    def _with_dropped_namesakes(self, forgotten: Mapping[str, str]) -> dict[str, str]:
        """Somebody who is enrolled again after a restore has a new id, and their earlier scans have the old one."""
        namesakes = {
            namesake: by
            for person_id, by in forgotten.items()
            for name in self.all_names_of(person_id)[-1:]
            for namesake in self.dropped_ids(name)
        }
        return {**forgotten, **namesakes}

    def _blank_origins(self, names: list[str]) -> None:
        """Somebody else may have been enrolled from a file that is named after a forgotten person too."""
        origins = self.rows("SELECT id, origin FROM samples WHERE origin != ''")
        spelling = file_names_spelling(names, {origin for _, origin in origins}, lambda: self.names().values())
        rows = [(sample_id,) for sample_id, origin in origins if origin in spelling]
        self._db.executemany("UPDATE samples SET origin = '' WHERE id = ?", rows)

    def _samples(self, condition: str, *values: object) -> dict[str, list[Sample]]:
        by_person = defaultdict(list)
        for person_id, sample_id, at, quality, origin, unlike, damaged in self.rows(f"{_SAMPLES} {condition}", *values):
            by_person[person_id].append(Sample(sample_id, at, quality, origin, bool(unlike), bool(damaged)))
        return by_person
