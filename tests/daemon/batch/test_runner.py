import os
import signal
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pytest

from nasion.daemon.batch.executors import CRASHED
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.pipeline.errors import NasionError


@dataclass(frozen=True)
class Read:
    """Gives a file's text and who read it, and leaves a mark beside the file for each reading."""

    setting: int = 0

    def __call__(self, path):
        with Path(f"{path}.read").open("a") as marks:
            marks.write("x")
        text = path.read_text()
        if text == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if text == "refuse":
            raise NasionError("not wanted")
        return text, os.getpid()


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(40)]
    for number, path in enumerate(paths):
        path.write_text(str(number))
    return paths


def run(files, spread, job=None):
    return run_files(job or Read(), [str(file) for file in files], tuple[str, int], spread)


def readings(files):
    return [len(mark.read_text()) if (mark := Path(f"{file}.read")).exists() else 0 for file in files]


def test_few_files_start_no_process(files):
    assert {outcome.value[1] for outcome in run(files[:3], BatchOptions(2))} == {os.getpid()}


def test_results_keep_their_order_and_only_the_bad_files_are_refused(files):
    files[5].write_text("refuse")
    files[9].write_text("crash")
    files[20].unlink()
    outcomes = list(run(files, BatchOptions(2)))
    assert [outcome.source for outcome in outcomes] == list(map(str, files))
    assert (outcomes[5].error, outcomes[9].error) == ("not wanted", CRASHED)
    assert "FileNotFoundError" in outcomes[20].error
    assert [o.value[0] for o in outcomes if o.value] == [str(n) for n in range(40) if n not in (5, 9, 20)]


def test_a_resumed_run_does_only_what_is_missing_changed_or_was_refused(files, tmp_path):
    spread = BatchOptions(1, resume=tmp_path / "work")
    files[1].write_text("refuse")
    stopped = run(files, spread)
    assert len(list(islice(stopped, 10))) == 10
    stopped.close()
    files[2].write_text("edited")
    files[3].with_suffix(".json").write_text("{}")
    texts = [outcome.value and outcome.value[0] for outcome in run(files, spread)]
    assert texts == ["0", None, "edited", *map(str, range(3, 40))]
    assert readings(files) == [1, 2, 2, 2] + [1] * 36
    list(run(files[:1], spread, Read(setting=1)))
    assert readings(files[:1]) == [2]


def test_resuming_never_writes_into_another_file(files, gallery):
    for other in files[0], gallery.file:
        before = other.read_bytes()
        with pytest.raises(NasionError, match="cannot be kept in"):
            list(run(files, BatchOptions(resume=other)))
        assert other.read_bytes() == before
