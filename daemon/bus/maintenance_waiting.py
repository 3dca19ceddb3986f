"""Keeping a forgotten person from coming back through the scans that were still waiting at their sources."""

import time

from msgspec.structs import replace

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.queues import SourceQueue
from nasion.daemon.maintenance.file_names import shows_only_enrolled, without_file_name
from nasion.daemon.protocol.events import Result
from nasion.daemon.storage.bookkeeping import WaitingScans
from nasion.pipeline.gallery.spelling import ForgottenNames

# A source has caught up once it has had nothing waiting for this long. A shorter lull may come while it starts.
_IDLE_S = 10.0
# The digests of names are kept for at least the first time, and wait for a source that is away for the second.
_SHORTEST_S = 600.0
_LONGEST_S = 30 * 86400.0


class ScansBeforeForgetting:
    """Knows which scans were made before the last forgetting, until their sources have worked off their queues."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._waiting: WaitingScans | None = None
        self._names = ForgottenNames([], list)
        self._idle_since: dict[str, float] = {}
        self._started = time.monotonic()

    def includes(self, source_id: str, made_at: float) -> bool:
        """Whether a scan may show a forgotten person. If so, keep no copy unless all its faces match somebody."""
        waiting = self._current()
        return waiting is not None and made_at <= waiting.forgotten_at and source_id not in waiting.caught_up

    def screened(self, result: Result) -> Result:
        """The result, without its file name if that spells somebody who was forgotten while the scan waited."""
        made_at = result.captured_at if result.made_at is None else result.made_at
        if self.includes(result.source_id, made_at) and self._names.are_in(result.source, shows_only_enrolled(result)):
            return without_file_name(result)
        return result

    def update(self, now: float) -> bool:
        """Note the sources that have caught up. True if that leaves digests to be wiped from the journal."""
        waiting = self._current()
        if waiting is None:
            return False
        queues = self._core.queues.by_source
        idle = [source_id for source_id, queue in queues.items() if _is_idle(queue)]
        self._idle_since = {source_id: self._idle_since.get(source_id, now) for source_id in idle}
        caught_up = {source_id for source_id, since in self._idle_since.items() if now - since >= _IDLE_S}
        caught_up |= set(waiting.caught_up)
        expected = {*self._core.settings.sources, *(source_id for source_id, queue in queues.items() if not queue.left)}
        age_s = time.time() - waiting.forgotten_at
        if age_s > _LONGEST_S:
            expected = {source_id for source_id, queue in queues.items() if queue.connected}
        if expected <= caught_up and min(age_s, now - self._started) > _SHORTEST_S:
            self._core.journal.note(waiting_scans=None, wipe_due=True)
            return True
        if len(caught_up) > len(waiting.caught_up):
            self._core.journal.note(waiting_scans=replace(waiting, caught_up=sorted(caught_up)))
        return False

    def _current(self) -> WaitingScans | None:
        waiting = self._core.journal.bookkeeping.waiting_scans
        if waiting is not self._waiting:
            self._waiting = waiting
            self._idle_since = {}
            self._names = ForgottenNames(waiting.spellings if waiting else [], self._core.recognition.names.values)
        return waiting


def _is_idle(queue: SourceQueue) -> bool:
    """A camera keeps no queue, so it counts as idle while it streams."""
    condition = queue.condition
    holds_scans = queue.tasks or condition.waiting or condition.stalled or condition.arriving or condition.problem
    return queue.connected and (queue.policy == "latest" or not holds_scans)
