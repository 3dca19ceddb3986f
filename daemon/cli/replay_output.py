"""How `nasion replay` prints each frame, and sums them up."""

from collections import Counter

import msgspec

from nasion.daemon.cli.output import counted, face_lines, print_json, print_lines, warning_lines
from nasion.daemon.protocol.events import Result
from nasion.daemon.recording.compare import Scores, changes, scores
from nasion.daemon.recording.playlist import FILES_SOURCE_ID, PlaylistItem


class ReplayPrinter:
    """Prints a replay's results. When comparing it prints only the frames that changed, unless `with_scores`."""

    def __init__(self, as_json: bool, compare: bool, with_scores: bool = False) -> None:
        self._as_json = as_json
        self._compare = compare
        self._with_scores = with_scores
        self.frames = 0
        self.changed = 0
        self.rejected = 0
        self._counts = Counter[str]()

    def show(self, item: PlaylistItem, result: Result) -> None:
        self.frames += 1
        self.rejected += result.error is not None
        minutes, seconds = divmod(round(item.position_s, 2), 60)
        is_file = item.source_id == FILES_SOURCE_ID and item.recorded is None
        name = result.source if is_file else f"{item.source_id}/{result.source}"
        heading = f"{minutes:3.0f}:{seconds:05.2f}  {name}"
        if self._compare and item.recorded:
            self._show_comparison(heading, item.recorded, result)
            return
        decisions: list[str] = [face.identity.decision for face in result.faces if face.identity]
        self._counts.update(decisions or ["rejected" if result.error else "no face"])
        if self._as_json:
            print_json(result)
        else:
            verdict = f"rejected: {result.error}" if result.error else face_lines(result.faces)[0]
            print_lines([f"{heading}: {verdict}", *warning_lines(result.warnings)])

    def _show_comparison(self, heading: str, recorded: Result, result: Result) -> None:
        found = changes(recorded, result)
        both_scores = scores(recorded, result)
        self.changed += bool(found)
        self._counts.update({change.kind.replace("_", " ") for change in found})
        if not (found or (self._with_scores and both_scores)):
            return
        if self._as_json:
            print_json({**msgspec.to_builtins(result), "changes": found, "scores": both_scores, "recorded": recorded})
            return
        print_lines([f"{heading}: {'; '.join(change.text for change in found) or 'no change'}"])
        # Two methods' scores are on different scales, so they are never listed as a change.
        if self._with_scores or recorded.methods.verification != result.methods.verification:
            print_lines(_score_line(each, recorded, result) for each in both_scores)

    def summary(self) -> str:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._counts.items()))
        if self._compare:
            return f"{self.changed:,} of {counted(self.frames, 'frame')} changed{counts and ': '}{counts}."
        return f"Replayed {counted(self.frames, 'frame')}{counts and ': '}{counts}."


def _score_line(both: Scores, recorded: Result, result: Result) -> str:
    was, now = ("-" if score is None else f"{score:.2f}" for score in (both.recorded, both.now))
    face = f"face {both.face}, " if len(result.faces) > 1 else ""
    methods = recorded.methods.verification, result.methods.verification
    return f"{'':10}{face}{both.person}: recorded {was:>7} ({methods[0]})   now {now:>7} ({methods[1]})"
