"""How `nasion replay` prints each frame, and sums them up."""

from collections import Counter

import msgspec

from nasion.daemon.cli.output import counted, face_lines, print_json, print_lines
from nasion.daemon.protocol.events import Result
from nasion.daemon.recording.compare import changes
from nasion.daemon.recording.playlist import Cue


class ReplayPrinter:
    """When comparing, only the frames that changed are printed."""

    def __init__(self, as_json: bool, compare: bool) -> None:
        self._as_json, self._compare = as_json, compare
        self.frames = self.changed = self.rejected = 0
        self._counts = Counter[str]()

    def show(self, cue: Cue, result: Result) -> None:
        self.frames, self.rejected = self.frames + 1, self.rejected + (result.error is not None)
        minutes, seconds = divmod(round(cue.position_s, 2), 60)
        start = f"{minutes:3.0f}:{seconds:05.2f}  {'' if cue.recorded is None else cue.source_id + '/'}{result.source}"
        if not (self._compare and cue.recorded):
            decisions: list[str] = [face.identity.decision for face in result.faces if face.identity]
            self._counts.update(decisions or ["rejected" if result.error else "no face"])
            verdict = f"rejected: {result.error}" if result.error else face_lines(result.faces)[0]
            print_json(result) if self._as_json else print_lines([f"{start}: {verdict}"])
        elif found := changes(cue.recorded, result):
            self.changed += 1
            self._counts.update({change.kind.replace("_", " ") for change in found})
            if self._as_json:
                print_json({**msgspec.to_builtins(result), "changes": found, "recorded": cue.recorded})
            else:
                print_lines([f"{start}: {'; '.join(change.text for change in found)}"])

    def summary(self) -> str:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._counts.items()))
        if self._compare:
            return f"{self.changed:,} of {counted(self.frames, 'frame')} changed{counts and ': '}{counts}."
        return f"Replayed {counted(self.frames, 'frame')}{counts and ': '}{counts}."
