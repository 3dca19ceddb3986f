import subprocess
import sys

from nasion.daemon.storage.copies import note_copy, noted_copies
from nasion.daemon.storage.state_folder import StateFolder

WITHOUT_A_HOME = """
import os, pwd, sys
for name in "HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME":
    os.environ.pop(name, None)
pwd.getpwuid = {}.__getitem__
from nasion.daemon.cli import main
main()
"""


def without_a_home(*words):
    # The compiled kernels stay where they are, since compiling them again takes many seconds.
    keep_cache = "import os; os.environ.setdefault('XDG_CACHE_HOME', os.path.expanduser('~/.cache'))"
    command = [sys.executable, "-c", keep_cache + WITHOUT_A_HOME, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_user_without_a_home_can_read_files_and_is_told_to_name_a_state_folder(scan_file, tmp_path):
    detected = without_a_home("detect", scan_file(tmp_path / "scan.wrl", 1), "--json")
    assert detected.returncode == 0 and "nose_tip" in detected.stdout, detected.stderr
    for command in ("people", "list"), ("bus",):
        refused = without_a_home(*command)
        assert refused.returncode == 2 and "give --state" in refused.stderr, refused.stderr
    assert without_a_home("people", "list", "--state", tmp_path / "state").returncode == 0


def test_a_copy_is_noted_once_and_needs_no_station(tmp_path):
    state = StateFolder(tmp_path / "new")
    for _ in range(2):
        note_copy(state, "export", tmp_path / "study")
    assert noted_copies(state) == [f"export {tmp_path / 'study'}"]


def test_a_damaged_list_of_copies_says_so_and_goes_on(tmp_path):
    state = StateFolder(tmp_path)
    state.copies.write_bytes(b"\xff")
    note_copy(state, "backup", tmp_path / "copy.tar")
    lost, noted = noted_copies(state)
    assert "damaged" in lost and "copy.tar" in noted
