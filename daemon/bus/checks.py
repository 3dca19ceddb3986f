"""Checks: an operator expects one person at a source, and the next scan made there passes or fails."""

import uuid

from nasion.daemon.bus.clock import Clock
from nasion.daemon.bus.queues import SourceQueues, Task, TaskState
from nasion.daemon.protocol.requests import Expect
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.station_state import StoredCheck
from nasion.pipeline.errors import NasionError


class Checks:
    """The checks that wait for a scan, at most one for each source. They are stored with the journal."""

    def __init__(self, journal: Journal, queues: SourceQueues, clock: Clock) -> None:
        self._journal = journal
        self._queues = queues
        self._clock = clock
        # By source, the steady time at which the caller of its check was last heard.
        self._renewed: dict[str, float] = {}

    def pending(self, source_id: str) -> StoredCheck | None:
        return self._journal.state.checks.get(source_id)

    def begin(self, request: Expect, person_id: str) -> None:
        self.expire()
        if standing := self.pending(request.source_id):
            if standing.check_id == request.check_id and standing.person_id == person_id:
                return
            if standing.person_id != person_id or standing.lease_s is not None:
                left_s = max(standing.ends_at - self._clock.wall(), 1)
                raise NasionError(
                    f"{request.source_id} already has a check, which ends in {left_s:.0f} s: "
                    "wait for it, or cancel it (nasion expect --cancel)"
                )
        now = self._clock.wall()
        check_id = request.check_id or uuid.uuid4().hex
        self._journal.state.checks[request.source_id] = StoredCheck(
            check_id, person_id, request.by, now, now + request.seconds, request.lease_s
        )
        self._renewed[request.source_id] = self._clock.steady()

    def renew(self, source_id: str, check_id: str) -> bool:
        """Note that the check's caller still waits. False if the check has ended."""
        check = self.pending(source_id)
        if check is None or check.check_id != check_id:
            return False
        self._renewed[source_id] = self._clock.steady()
        return True

    def end(self, source_id: str, check_id: str = "") -> None:
        """End a source's check. With an id, only if it is that check."""
        if (check := self.pending(source_id)) and check_id in ("", check.check_id):
            del self._journal.state.checks[source_id]

    def answered_by(self, task: Task) -> StoredCheck | None:
        """The check that a frame may answer: a new, live scan, made after the check began and received in time."""
        check = self.pending(task.frame.source_id)
        if check is None or task.requester or task.may_be_repeat or task.origin_at(self._clock.wall()) != "live":
            return None
        return check if check.began_at <= task.made_at and task.received_at <= check.ends_at else None

    def expire(self) -> None:
        """End the checks whose time is up, unless a scan for them is under way, and those whose caller is gone."""
        now = self._clock.steady()
        for source_id, check in list(self._journal.state.checks.items()):
            # After a restart of the bus, the caller gets a whole lease in which to come back.
            silent_s = now - self._renewed.setdefault(source_id, now)
            is_abandoned = check.lease_s is not None and silent_s > check.lease_s
            if is_abandoned or (self._clock.wall() > check.ends_at and not self._has_scan_under_way(source_id)):
                self.end(source_id)

    def excuse_silence(self) -> None:
        """Give every caller a new lease, after the bus itself was too busy to hear them."""
        self._renewed.clear()

    def _has_scan_under_way(self, source_id: str) -> bool:
        queue = self._queues.by_source.get(source_id)
        tasks = queue.tasks.values() if queue else ()
        return any(task.state is not TaskState.CONCLUDED and self.answered_by(task) for task in tasks)
