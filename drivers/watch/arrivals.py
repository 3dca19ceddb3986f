"""Deciding when a file in a watched folder is finished, and reading it then."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from nasion.drivers.formats.files import is_companion, unreadable_cause
from nasion.drivers.scan_files import LARGEST_BYTES
from nasion.drivers.watch.clock import LIVE_FOR_S
from nasion.drivers.watch.finder import POLL_S, Finder, Notice
from nasion.drivers.watch.settings import WatchSettings
from nasion.drivers.watch.snapshot import NotReadyError, read_version
from nasion.drivers.watch.version import Version

# A file that is open for writing is waited for this many times `stall_s`, in case its writer never closes it.
OPEN_FILE_STALLS = 30
_READS_AT_A_TIME = 32


@dataclass(slots=True)
class Arrival:
    """A file on its way in.

    since, due: When this version was first seen, and when to look at it next, by the monotonic clock.
    appeared_at: When any version of it was first seen, in seconds since 1970.
    old: It did not arrive while the folder was watched.
    new, came_with_folder: As in `Notice`.
    open: An event said that it is being written, and none has said that it was closed.
    whole_size: Its size when it was last read or known to be closed, if it ever was.
    stalled: It could not be read although it had settled.
    blocked: It is finished, but the spool has no room for it.
    data, cause: Once it is read, its bytes or the reason why it is rejected.
    is_companion: It turned out to be a picture or a texture, and was not read.
    """

    name: str
    version: Version
    since: float
    due: float
    appeared_at: float = field(default_factory=time.time)
    old: bool = False
    new: bool = False
    came_with_folder: bool = False
    open: bool = False
    whole_size: int | None = None
    stalled: bool = False
    blocked: bool = False
    data: bytes = b""
    cause: str | None = None
    is_companion: bool = False

    @property
    def finished_at(self) -> float:
        """`since`, in seconds since 1970."""
        return time.time() - (time.monotonic() - self.since)


class Arrivals:
    """The files that have been noticed and not yet read.

    `was_taken` says whether a version needs no reading, and `refusal` why there is no room for so many bytes.
    `lost` counts the finished files that were overwritten or deleted while there was no room.
    """

    def __init__(
        self,
        settings: WatchSettings,
        finder: Finder,
        was_taken: Callable[[str, Version], bool],
        refusal: Callable[[int], str | None],
    ) -> None:
        self._settings = settings
        self._finder = finder
        self._was_taken = was_taken
        self._refusal = refusal
        self.pending: dict[str, Arrival] = {}
        self.backlog: deque[Arrival] = deque()
        self.no_room: str | None = None
        self.lost = 0

    @property
    def due(self) -> float:
        """When the next pending file is to be looked at."""
        return min((arrival.due for arrival in self.pending.values()), default=math.inf)

    def add_old(self, files: Iterable[tuple[str, Version]]) -> None:
        """Add files to the backlog, which is kept oldest first."""
        now = time.monotonic()
        added = [Arrival(name, v, now, now, old=True) for name, v in files if not self._was_taken(name, v)]
        if added:
            by_name = {arrival.name: arrival for arrival in (*self.backlog, *added)}
            self.backlog = deque(sorted(by_name.values(), key=lambda arrival: arrival.version.modified_ns))

    def add(self, notice: Notice, whole_size: int | None) -> None:
        """Add a file that has just changed. `whole_size` is its size when it was last read, if it was."""
        now = time.monotonic()
        arrival = Arrival(notice.name, notice.version, now, now, new=notice.new)
        arrival.came_with_folder = notice.came_with_folder
        if earlier := self.pending.pop(notice.name, None):
            whole_size = earlier.whole_size
            if earlier.blocked and earlier.version[:2] != notice.version[:2]:
                self.lost += 1
            elif not (earlier.old or earlier.stalled):
                arrival.appeared_at = earlier.appeared_at
            arrival.new |= earlier.new
            arrival.open = earlier.open
        if not notice.new and (earlier or whole_size is None):
            # An old file that is touched before it has been read is still old.
            waiting = [earlier] if earlier else (old for old in self.backlog if old.name == notice.name)
            arrival.old = any(old.old and old.version.size == notice.version.size for old in waiting)
        # A size that is merely seen may be a part whose write event has yet to be read, so it does not count as whole.
        is_closed = notice.how in ("closed", "changed_after_close")
        arrival.whole_size = notice.version.size if is_closed or notice.came_with_folder else whole_size
        if is_closed:
            arrival.open = False
        elif notice.how == "writing":
            # Setting a file's date sends the same event as writing to it, and no close follows.
            arrival.open |= notice.version.size != whole_size and not arrival.old
        if notice.how != "closed":
            arrival.due += self._settings.settle_s
        self.pending[notice.name] = arrival

    def finished(self) -> Iterator[Arrival]:
        """Read the pending files that are finished."""
        now = time.monotonic()
        due = [arrival for arrival in self.pending.values() if arrival.due <= now]
        if due or not self.pending:
            self.no_room = None
        for arrival in due[:_READS_AT_A_TIME]:
            if not self._is_still_wanted(arrival):
                continue
            self.no_room = self._refusal(_room_for(arrival))
            if self.no_room:
                for other in due:
                    other.blocked = not (other.open or other.stalled)
                    other.due = now + POLL_S
                return
            if self._read(arrival):
                yield arrival

    def next_of_backlog(self) -> Arrival | None:
        """Read the oldest file of the backlog, if it is finished and there is room."""
        while self.backlog and self._finder.is_present and not self.no_room:
            arrival = self.backlog[0]
            is_long_untouched = time.time() - arrival.version.touched_at > LIVE_FOR_S
            has_settled = is_long_untouched or time.monotonic() - arrival.since >= self._settings.settle_s
            if not has_settled or self._refusal(_room_for(arrival)):
                return None
            self.backlog.popleft()
            is_pending = self.pending.setdefault(arrival.name, arrival) is not arrival
            if not is_pending and self._is_still_wanted(arrival) and self._read(arrival):
                return arrival
        return None

    def _is_still_wanted(self, arrival: Arrival) -> bool:
        """Whether the file is still this version, and needs reading. If it has changed, it is left to settle again."""
        version = self._finder.version(arrival.name)
        if version is None:
            # If only the share failed for a moment, the finder has to notice the file again.
            self._finder.forget(arrival.name)
            self.lost += arrival.blocked and self._finder.is_present
        elif version != arrival.version:
            self.add(Notice(arrival.name, "changed", version, arrival.new, arrival.came_with_folder), None)
            return False
        elif not self._was_taken(arrival.name, version):
            return True
        del self.pending[arrival.name]
        return False

    def _read(self, arrival: Arrival) -> bool:
        """Fill in `data`, `cause` or `is_companion`. False if the file has to be looked at again."""
        settings = self._settings
        path = settings.folder / arrival.name
        quiet_s = time.monotonic() - arrival.since
        is_abandoned = quiet_s >= OPEN_FILE_STALLS * settings.stall_s
        arrival.blocked = False
        try:
            if arrival.open and not is_abandoned:
                raise NotReadyError
            if cause := unreadable_cause(path):
                raise NotReadyError(cause, lasting=True)
            arrival.is_companion = is_companion(path)
            if not arrival.is_companion:
                arrival.data = read_version(path, arrival.version, even_if_open=is_abandoned)
        except NotReadyError as error:
            if not (error.cause and (error.lasting or quiet_s >= settings.stall_s)):
                arrival.stalled = quiet_s >= settings.settle_s
                arrival.due = time.monotonic() + POLL_S * max(1, len(self.pending) / 50)
                return False
            arrival.cause = error.cause
        del self.pending[arrival.name]
        return True


def _room_for(arrival: Arrival) -> int:
    """The bytes that a file's copy will take. One that is past the limit is rejected unread."""
    return arrival.version.size if arrival.version.size <= LARGEST_BYTES else 0
