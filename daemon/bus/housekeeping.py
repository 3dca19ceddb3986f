"""The bus's care for its stored data: free space, retention, damage, and the steps of forgetting and erasing."""

import shutil
import time
from collections.abc import Callable, Generator
from contextlib import suppress

import structlog

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.gateway import Envelope
from nasion.daemon.bus.maintenance_waiting import ScansBeforeForgetting
from nasion.daemon.maintenance.retention import Retention
from nasion.daemon.maintenance.scratch import clear_scratch
from nasion.daemon.maintenance.station import Maintenance
from nasion.daemon.protocol.maintenance import MaintenanceRequest, NoteCopy, Restore
from nasion.daemon.protocol.wire import Failure, Message
from nasion.pipeline.errors import NasionError

log = structlog.get_logger()
EVERY_S = 0.25
# Long work stops for the bus's other duties after this time.
_SLICE_S = 0.02
# File times are coarse on some file systems.
_FILE_TIME_DOUBT_S = 3.0
_SAMPLES_CHECKED_AT_A_TIME = 100
_CHECK_SAMPLES_EVERY_S = 86400.0
_LOOK_AT_FILES_EVERY_S = 5.0


class Housekeeping:
    """The bus's upkeep of stored data, done in small steps between its other work.

    Call `run` on every turn of the bus's loop, and do not wait between turns while it is `busy`.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._maintenance = Maintenance(core.state, core.journal, core.gallery, _BusMemory(core), core.progress)
        self._retention = self._new_retention()
        self.before_forgetting = ScansBeforeForgetting(core)
        self.free_bytes = shutil.disk_usage(core.state.path).free
        self.busy = False
        self._steps: Generator[bool, None, None] | None = None
        self._work_due = True
        self._waiting: list[tuple[Envelope, Callable[[], Message]]] = []
        self._behind_gallery = True
        self._followed_at = 0.0
        self._due_at = 0.0
        self._files_due_at = 0.0
        self._samples_due_at = 0.0
        self._samples_checked_to = 0
        self._gallery_damage: list[str] = []

    @property
    def problems(self) -> list[str]:
        """A sentence for each piece of damage that is known."""
        journal = self._core.journal
        advice = "cannot be read: erase it, or restore a backup"
        events = [f"event {seq} is damaged in {journal.file} and {advice}" for seq in sorted(journal.damaged)[:10]]
        return [*self._gallery_damage[:10], *events, *self._core.sittings.problems()[:10]]

    def run(self) -> None:
        now = time.monotonic()
        if now < self._due_at:
            if self.busy:
                self._work()
            return
        self._due_at = now + EVERY_S
        self._check_space()
        self._work()
        self.follow_gallery()
        self._look_for_damage(now)
        # Deleting events while the journal is being wiped could undo the wipe.
        if not self._work_due:
            if self._retention.expire(time.time(), now):
                self._core.subscriptions.drop_cache()
            if self.before_forgetting.update(now):
                self._start_work()

    def serve(self, envelope: Envelope) -> None:
        """Begin a maintenance request. Its reply goes out once all recorded work is done."""
        request: MaintenanceRequest = envelope.message
        if isinstance(request, NoteCopy):
            envelope.reply(self._maintenance.begin(request)())
            return
        if isinstance(request, Restore) and envelope.peer.grant:
            raise NasionError("a backup is restored on the station's own host")
        self._start_work()
        self._core.commit()
        self._waiting.append((envelope, self._maintenance.begin(request)))
        if isinstance(request, Restore):
            self._retention = self._new_retention()
            self._samples_due_at = self._files_due_at = 0.0
        self._work()

    def follow_gallery(self) -> None:
        """Take in the gallery's edits, and journal them."""
        core = self._core
        asked_at = time.time()
        self._behind_gallery |= core.refresh_gallery()
        self._followed_at = asked_at
        if not self._behind_gallery or core.write_error:
            return
        # An unwritten result may name somebody who has just been forgotten, so it goes in first.
        core.commit()
        if core.write_error:
            return
        if self._maintenance.follow_gallery():
            core.after_forgetting()
            self._start_work()
        self._behind_gallery = False
        self._files_due_at = 0.0

    def follow_gallery_if_written(self) -> None:
        """Looking at the file's time costs a tenth of asking the gallery. `run` asks, and has seen any older edit."""
        with suppress(OSError):
            if self._core.gallery.file.stat().st_mtime < self._followed_at - _FILE_TIME_DOUBT_S:
                return
        self.follow_gallery()

    def close(self) -> None:
        """Unfinished work is on record, and goes on when the station is next opened."""
        if self._waiting:
            # The bus also starts again after a restore that set a damaged gallery aside, which still needs its reply.
            with suppress(NasionError):
                while self.busy and self._waiting and isinstance(self._waiting[0][0].message, Restore):
                    self._work()
        self._start_work()
        with suppress(NasionError):
            self._retention.save_clock()

    def _start_work(self) -> None:
        """Have the steps start from the beginning, where they find whatever has been recorded."""
        if self._steps:
            self._steps.close()
        self._steps = None
        self._work_due = self.busy = True

    def _work(self) -> None:
        if not self._work_due:
            return
        core = self._core
        self.busy = False
        try:
            if self._steps is None:
                self.follow_gallery()
            core.commit()
            if core.write_error:
                raise NasionError(core.write_error)
            self._steps = self._steps or self._maintenance.steps()
            deadline = time.monotonic() + _SLICE_S
            for worked in self._steps:
                if not worked or time.monotonic() > deadline:
                    self.busy = worked
                    return
            replies = [reply() for _, reply in self._waiting]
        except Exception as error:
            self._steps = None
            self.busy = False
            self._reply(
                [Failure(f"this is on record, and the station will finish it once it can: {error}")]
                * len(self._waiting)
            )
            raise
        self._steps = None
        self._work_due = self.busy = False
        self._reply(replies)

    def _reply(self, replies: list[Message]) -> None:
        for (envelope, _), reply in zip(self._waiting, replies, strict=True):
            envelope.reply(reply)
        self._waiting.clear()

    def _check_space(self) -> None:
        core = self._core
        self.free_bytes = shutil.disk_usage(core.state.path).free
        least_mb = core.settings.journal.keep_free_mb
        problem = None
        if self.free_bytes < least_mb << 20:
            problem = f"the disk is full: less than {least_mb} MB is free in {core.state.path}"
        if problem != core.disk_problem:
            log.warning("intake has stopped" if problem else "intake has resumed", cause=problem)
        core.disk_problem = problem

    def _look_for_damage(self, now: float) -> None:
        """Naming reads only references, so a damaged sample would otherwise go unnoticed until it is needed."""
        gallery = self._core.gallery
        if now >= self._samples_due_at:
            self._samples_checked_to = gallery.check_samples(self._samples_checked_to, _SAMPLES_CHECKED_AT_A_TIME) or 0
            if not self._samples_checked_to:
                self._samples_due_at = now + _CHECK_SAMPLES_EVERY_S
        if now >= self._files_due_at:
            self._files_due_at = now + _LOOK_AT_FILES_EVERY_S
            self._gallery_damage = gallery.damage()
            clear_scratch(self._core.state)
            self._core.sittings.expire()

    def _new_retention(self) -> Retention:
        limits = self._core.settings.journal
        return Retention(self._core.journal, limits.keep_days, limits.keep_events)


class _BusMemory:
    """The bus as `Maintenance` sees it."""

    def __init__(self, core: Core) -> None:
        self.after_forgetting = core.after_forgetting
        self.after_erasure = core.after_erasure
        self.before_restore = core.before_restore
        self.after_restore = core.after_restore
        self.announce = core.subscriptions.announce
