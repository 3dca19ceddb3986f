"""The journal's own counters, and the maintenance work that has begun on it and is not finished."""

from msgspec import Struct, field

from nasion.pipeline.gallery.spelling import Spellings


class Forgetting(Struct, frozen=True):
    """A person who is out of the gallery, and has yet to be taken out of the station."""

    person_id: str
    # Who asked for it. None if the `forgotten` event is in the journal already.
    by: str | None = None
    spellings: Spellings | None = None


class WaitingScans(Struct, frozen=True):
    """Sources may still hold scans that were made before somebody was forgotten, at `forgotten_at`."""

    forgotten_at: float
    spellings: list[Spellings]
    # The sources that have worked off their queues since then.
    caught_up: list[str] = field(default_factory=list)


class Bookkeeping(Struct, frozen=True):
    """Each field is a row of the journal's `notes` table."""

    journal_id: str = ""
    # The newest number given out. SQLite's own row numbers would be used again after a delete.
    head: int = 0
    # Events below this number have expired.
    oldest: int = 1
    event_count: int = 0
    # No ordinary stream frame is left below this number.
    frames_from: int = 1
    # The id of the host's present start, while there may be commits that have not reached the disk.
    unsynced_in: str | None = None
    # The time that retention goes by, and for how many seconds the host's clock has been far ahead of it.
    trusted_time: float | None = None
    clock_ahead_for_s: float = 0.0
    # The last edit of the gallery, and the `at` of the last erasure, that the journal has been brought in line with.
    gallery_number: int | None = None
    erased_until: float = 0.0
    # The gallery's edit that logged the restore which brought this journal.
    restored_with: int | None = None
    forgetting: list[Forgetting] = field(default_factory=list)
    waiting_scans: WaitingScans | None = None
    # Whether bytes of deleted events may still be in the file.
    wipe_due: bool = False
    # Backups and recordings that came with a restored or an upgraded journal.
    copies: list[str] = field(default_factory=list)
