"""A station's events as lines of text."""

from datetime import datetime, timedelta

from nasion.daemon.cli.output import counted, face_lines
from nasion.daemon.protocol.events import Check, Erased, Event, Left, PersonChanged, Result, Visit
from nasion.daemon.protocol.sittings import SittingCheck

_SITTING_VERDICTS = {
    "other_person": "NOT the participant",
    "other_pose": "wrong pose",
    "unfit": "not fit for study",
    "no_face": "not accepted",
}


def event_line(event: Event) -> str:
    """The event's number and time, and what happened."""
    at = event.time
    match event:
        case Result():
            at = event.time if event.origin == "live" or event.stream else event.captured_at
            text = f"{event.source_id}{'/' if event.source else ''}{event.source}: {_result_text(event)}"
        case Left(visit=Visit() as visit):
            at = visit.entered_at if event.origin == "live" else event.time
            text = f"{event.source_id}: {_visit_text(event, visit)}"
        case Erased():
            text = f"{counted(event.count, 'event')} erased by {event.by}"
        case PersonChanged():
            text = f"{event.person or event.person_id}: {event.change.replace('_', ' ')} by {event.by}"
        case _:
            who = f" ({event.person})" if event.person else ""
            text = f"{event.source_id}: track {event.track}{who} {event.__struct_config__.tag}"
    return f"{event.seq:>6}  {datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}  {text}"


def _visit_text(left: Left, visit: Visit) -> str:
    is_stranger = visit.face and visit.face.identity and visit.face.identity.decision == "unknown"
    who = left.person or ("a stranger" if is_stranger else "somebody who could not be made out")
    length = f"{visit.seconds:.1f} s" if visit.seconds < 100 else str(timedelta(seconds=round(visit.seconds)))
    origin = "" if left.origin == "live" else f" [{left.origin}]"
    return f"visit by {who}, {length}, {counted(visit.frames, 'frame')}{origin}"


def _result_text(result: Result) -> str:
    check = result.expected
    if result.error is not None:
        words = [f"rejected: {result.error}"]
    elif check and check.seen_person and len(result.faces) == 1:
        words = [check.seen_person]
    else:
        words = [face_lines(result.faces)[0]]
    advice = result.faces[0].quality.advice if result.faces else []
    if result.sitting:
        words.append(f"[{_sitting_text(result.sitting)}]")
    else:
        # Advice cannot turn one enrolled person into another.
        if advice and not (check and check.seen_person):
            words.append(f"({'for a better scan' if result.person_id else 'scan again'}: {', '.join(advice)})")
        if check:
            words.append(f"[{_check_text(check)}]")
    if result.replaces:
        words.append(f"[replaces {result.replaces}]")
    if result.origin != "live":
        words.append(f"[{result.origin}]")
    # A fault's sentence is both a warning and the reason for the decision.
    return " ".join(words + [f"(warning: {warning})" for warning in result.warnings if warning not in words[0]])


def _check_text(check: Check) -> str:
    return f"{'is' if check.passed else 'is NOT'} the expected {check.person}"


def _sitting_text(sitting: SittingCheck) -> str:
    shot = f"shot {sitting.shot}" if sitting.shot else "sitting"
    if sitting.verdict == "accepted":
        return f"{shot}: accepted{', and enrolled' if sitting.enrolled else ''}"
    return f"{shot}: {_SITTING_VERDICTS[sitting.verdict]}: {', '.join(sitting.advice)}"
