"""Turning the frames that workers have analysed into results."""

import time

import structlog

from nasion.daemon.bus.commit import ConcludedFrame
from nasion.daemon.bus.core import Core
from nasion.daemon.bus.housekeeping import Housekeeping
from nasion.daemon.bus.queues import SourceQueue, Task, TaskState
from nasion.daemon.bus.tracking import TrackedFrame
from nasion.daemon.maintenance.file_names import shows_only_enrolled
from nasion.daemon.protocol.events import Check, Result
from nasion.daemon.protocol.frames import Ack
from nasion.daemon.protocol.naming import named_result
from nasion.daemon.protocol.requests import Tried
from nasion.daemon.storage.sittings import Sitting
from nasion.pipeline.errors import NasionError
from nasion.pipeline.models import pretrained
from nasion.pipeline.report import FaceReport

log = structlog.get_logger()


class ResultMaker:
    """Names each analysed frame's faces, applies any check or sitting, and hands the result to the committer."""

    def __init__(self, core: Core, housekeeping: Housekeeping) -> None:
        self._core = core
        self._housekeeping = housekeeping
        # A tried scan's number is negative, and differs from those of earlier runs, whose scans may still be kept.
        self._trial_seq = -int(core.started_at * 1000)

    def conclude_analysed(self) -> None:
        queues = [queue for queue in self._core.queues.all() if queue.tasks and queue.next_analysed()]
        if queues:
            self._housekeeping.follow_gallery_if_written()
        for queue in queues:
            while (task := self._next_task(queue)) and not self._core.recording_tap.holds_back(task):
                try:
                    self._conclude(queue, task)
                except Exception as error:
                    if task.state is TaskState.CONCLUDED or task.analysis.error is not None:
                        raise
                    if isinstance(error, NasionError):
                        task.reject(str(error))
                    else:
                        log.exception("a worker's answer could not be used", source_id=queue.source_id)
                        task.reject(f"the worker's answer could not be used ({type(error).__name__})")

    def _conclude(self, queue: SourceQueue, task: Task) -> None:
        core = self._core
        frame = task.frame
        if task.analysis.incomplete and frame.provisional:
            queue.remove(task)
            task.peer.send(Ack(frame.frame_id, "incomplete"))
            return
        if any(face.has_picture for face in task.faces) and not pretrained.is_available():
            pretrained.fetch_in_background()
        seq = core.committer.next_seq
        sitting = core.sittings.sitting_of(task)
        made = self._result_of(task, seq, sitting)
        if made is None:
            task.state = TaskState.WAITING
            return
        result, tracked = made
        before_forgetting = self._housekeeping.before_forgetting
        may_be_kept = shows_only_enrolled(result) or not before_forgetting.includes(frame.source_id, task.made_at)
        if task.requester:
            self._answer_trial(task, result, may_be_kept)
            return
        result = before_forgetting.screened(result)
        result = core.sittings.judge(result, task, sitting, seq)
        task.state = TaskState.CONCLUDED
        core.committer.add_frame(ConcludedFrame(queue, task, result, tracked.events, may_be_kept))
        # A frame that was under way when an enrolment began may have left its picture out.
        is_whole = not (task.may_be_repeat or task.analysis.short_cuts)
        if may_be_kept and frame.tracked and is_whole and result.origin == "live":
            core.enrolments.see(result, seq, task.faces, tracked)
        if result.sitting and result.sitting.enrolled:
            self._housekeeping.follow_gallery()

    def _result_of(self, task: Task, seq: int, sitting: Sitting | None) -> tuple[Result, TrackedFrame] | None:
        """None if the frame has to be described again."""
        core = self._core
        frame = task.frame
        started = time.perf_counter()
        origin = task.origin_at(core.clock.wall())
        check = core.checks.answered_by(task)
        expected = check.person_id if check else sitting.person_id if sitting else None
        expected = expected if expected in core.recognition.names else None
        tracked = core.recognition.name_faces(task, origin, expected, seq)
        if tracked is None:
            return None
        outcome = self._check(task, tracked.faces, expected) if expected else None
        if check and outcome:
            outcome.check_id = check.check_id
            core.checks.end(frame.source_id)
        result = Result(
            source=frame.name,
            error=task.analysis.error,
            faces=tracked.faces,
            source_id=frame.source_id,
            frame_id=frame.frame_id,
            origin=origin,
            methods=core.recognition.methods,
            captured_at=frame.captured_at,
            received_at=task.received_at,
            work_ms=round(task.analysis.work_ms + (time.perf_counter() - started) * 1000, 3),
            person_id=_person_of(tracked.faces[0]) if tracked.faces else None,
            skipped=core.recognition.count_skipped(frame),
            expected=outcome,
            warnings=task.analysis.warnings,
            replaces=core.journal.seq_of(frame.source_id, frame.replaces) if frame.replaces else None,
            stream=task.is_stream,
            made_at=task.made_at,
        )
        return result, tracked

    def _check(self, task: Task, faces: list[FaceReport], expected: str) -> Check | None:
        """None for a scan that decides nothing. The check then goes on, so that the person can simply try again."""
        if task.is_frozen:
            return None
        passed = [_person_of(face) for face in faces] == [expected]
        seen = None if passed else self._core.recognition.other_person_in(task, expected)
        is_decided = any(face.identity and face.identity.decision != "undecided" for face in faces)
        return Check(expected, passed, seen_person_id=seen) if is_decided or seen else None

    def _next_task(self, queue: SourceQueue) -> Task | None:
        """A sitting's scans go in the order in which they were made, since that order says which shot each is."""
        sittings = self._core.sittings
        task = queue.next_analysed()
        if task is None or sittings.sitting_of(task) is None:
            return task
        unconcluded = (other for other in queue.tasks.values() if other.state is not TaskState.CONCLUDED)
        oldest = min(filter(sittings.sitting_of, unconcluded), key=lambda other: other.made_at)
        return oldest if oldest.state is TaskState.ANALYSED else None

    def _answer_trial(self, task: Task, result: Result, may_be_kept: bool) -> None:
        assert task.requester is not None
        core = self._core
        task.state = TaskState.CONCLUDED
        core.queues.trials.remove(task)
        self._trial_seq -= 1
        result.seq = self._trial_seq
        result.time = core.clock.wall()
        if may_be_kept:
            core.recent.add(task, result, notable=True)
        task.requester.reply(Tried(named_result(result, core.recognition.names)))


def _person_of(face: FaceReport) -> str | None:
    return face.identity.person_id if face.identity else None
