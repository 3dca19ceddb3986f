"""The file and the playlist, without a station."""

import os
import shutil
import struct
import subprocess
import sys
from types import SimpleNamespace

import jsonschema
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer
from msgspec.structs import replace

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.protocol.content import pack
from nasion.daemon.protocol.events import Methods, Result
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.wire import encode
from nasion.daemon.recording import writer as writing
from nasion.daemon.recording.compare import Scores, changes, scores
from nasion.daemon.recording.playlist import Playlist, Selection
from nasion.daemon.recording.reader import open_recording
from nasion.daemon.recording.writer import RecordingWriter
from nasion.drivers.capture import RawDepth, ScanFile
from nasion.pipeline import Camera, NasionError
from tests.support.docs import examples
from tests.support.stored import RECORDING_VERSION_1

START = 1_800_000_000.0


def pair(number, at_s, source_id="door"):
    depth = np.random.default_rng(number).integers(500, 900, (16, 16), np.uint16)
    layout, buffers = pack(RawDepth(depth, 1.0, Camera(20, 20, 8, 8)))
    name, at = str(number), START + at_s
    result = Result(name, None, [], source_id, name, "live", Methods(), at, at, 1.0, seq=number + 1)
    return encode(Frame(source_id, name, at, layout, name), buffers), result


def write(target, times_s, sources=("door",), **options):
    """One chunk a frame."""
    with pytest.MonkeyPatch.context() as patch, RecordingWriter(target, **options) as writer:
        patch.setattr(writing, "CHUNK_BYTES", 1)
        for number, at_s in enumerate(times_s):
            writer.add(*pair(number, at_s, sources[number % len(sources)]))
    return target


def playlist(*paths, stream_rate=None, reading=ReadOptions(), **selection):  # noqa: B008
    return Playlist(paths, Selection(**selection), reading, stream_rate)


def names(played, rounds=1):
    return [item.capture.name for item in played.items(rounds)]


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    return write(tmp_path_factory.mktemp("five") / "five.mcap", range(5))


def test_a_recording_of_version_1_opens():
    recorded = list(open_recording(RECORDING_VERSION_1))
    assert [(r.frame.source_id, r.frame.name, type(r.frame.layout).__name__) for r in recorded] == [
        ("door", "1", "DepthLayout"),
        ("bench", "wall", "DepthLayout"),
        ("bench", "mesh", "MeshLayout"),
        ("bench", "wall.png", "FileLayout"),
        ("bench", "cut.wrl", "FileLayout"),
    ]
    assert recorded[0].result.faces[0].identity.person == "sim-01"
    assert [r.result.error is None for r in recorded] == [True] * 4 + [False]


def test_mcaps_own_reader_finds_topics_times_and_results_that_fit_their_schema():
    with RECORDING_VERSION_1.open("rb") as file:
        messages = list(make_reader(file, validate_crcs=True).iter_messages())
    assert [channel.topic for _, channel, _ in messages[:3]] == ["/door/frames", "/door/results", "/bench/frames"]
    for schema, _, message in messages[1::2]:
        result = msgspec.json.decode(message.data)
        jsonschema.validate(result, msgspec.json.decode(schema.data))
        assert (message.sequence, message.publish_time / 1e9) == (result["seq"], pytest.approx(result["captured_at"]))


def test_the_documented_examples_run(tmp_path):
    shutil.copy(RECORDING_VERSION_1, tmp_path / "monday.mcap")
    said = [
        subprocess.check_output([sys.executable, "-c", c], cwd=tmp_path, text=True) for c in examples("recording.md")
    ]
    assert said[0].splitlines()[3:] == ["wall.png 0"]
    assert [text.splitlines()[:3] for text in said] == [
        ["1 1", "wall 0", "mesh 0"],
        ["1 1", "wall 0", "mesh 0"],
        ["1 RangeImage", "wall RangeImage", "mesh Mesh"],
    ]


def test_a_file_is_private_and_never_overwritten(tmp_path):
    file = write(tmp_path / "new" / "a.mcap", [0])
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    with pytest.raises(NasionError, match=r"a\.mcap: File exists"):
        RecordingWriter(file)
    assert names(playlist(file)) == ["0"]


@pytest.mark.parametrize("target", ["day.mcap", "day"])
def test_rotated_files_stand_alone_and_play_in_order(tmp_path, target):
    write(tmp_path / target, range(12), rotate_bytes=6000)
    files = list(tmp_path.rglob("*.mcap"))
    assert len(files) > 2
    assert sum(len(list(open_recording(file))) for file in files) == 12
    assert [(item.capture.name, item.position_s) for item in playlist(tmp_path).items()] == [
        (str(number), pytest.approx(number)) for number in range(12)
    ]


def test_keeping_the_newest_files_deletes_no_other_runs(tmp_path):
    earlier = write(tmp_path / "day-0002.mcap", [-5])
    write(tmp_path / "day.mcap", range(5), rotate_bytes=1, keep=2)
    assert earlier.exists()
    assert names(playlist(tmp_path)) == ["0", "3", "4"]


def test_a_disk_that_runs_short_ends_the_recording_with_a_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "FLUSH_AFTER_S", 0)
    with pytest.raises(NasionError, match="less than 500 MB is free"), RecordingWriter(tmp_path / "a.mcap") as writer:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
        writer.add(*pair(0, 0))
    recording = open_recording(tmp_path / "a.mcap")
    assert (recording.finished, len(list(recording))) == (True, 1)


@given(st.floats(0, 1), st.sampled_from([0, 4096]))
def test_a_file_cut_anywhere_gives_the_frames_before_the_cut(five, share, zeros):
    data, chunks = five.read_bytes(), open_recording(five).chunks
    length = chunks[0].offset - 9 + int(share * (chunks[-1].offset + 600 - chunks[0].offset))
    (cut := five.with_name("cut.mcap")).write_bytes(data[:length] + bytes(zeros))
    whole = sum(s.offset + struct.unpack_from("<Q", data, s.offset - 8)[0] <= length for s in chunks)
    played = playlist(cut)
    assert "was not closed" in played.notes[0]
    if whole:
        assert names(played) == [str(number) for number in range(whole)]
    else:
        with pytest.raises(NasionError, match=r"no frame|damaged"):
            played.items()


def test_a_changed_byte_is_never_played_as_another_frame_or_skipped_in_silence(five):
    data, file = five.read_bytes(), five.with_name("changed.mcap")
    good = {r.frame.name: (bytes(r.buffers[0]), r.result) for r in open_recording(five)}
    for place in range(0, len(data), 13):
        file.write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        try:
            items = list((played := playlist(file)).items())
        except NasionError as error:
            assert "changed.mcap" in str(error)
            continue
        assert all((item.capture.content.depth.tobytes(), item.recorded) == good[item.capture.name] for item in items)
        assert len(items) == 5 or played.faults, place


def test_a_chunk_that_claims_a_huge_size_is_not_unpacked(five, tmp_path):
    data = bytearray(five.read_bytes())
    struct.pack_into("<Q", data, open_recording(five).chunks[2].offset + 16, 1 << 40)
    (file := tmp_path / "huge.mcap").write_bytes(data)
    assert names(played := playlist(file)) == ["0", "1", "3", "4"]
    assert "is damaged" in played.faults[0]


def test_what_is_no_recording_of_ours_is_refused_with_the_cause(tmp_path, monkeypatch):
    (tmp_path / "empty.mcap").touch()
    (tmp_path / "text.mcap").write_text("not a recording")
    os.mkfifo(tmp_path / "pipe.mcap")
    foreign = Writer(str(tmp_path / "foreign.mcap"))
    foreign.start()
    foreign.add_message(foreign.register_channel("/imu", "json", 0), 0, b"{}", 0)
    foreign.finish()
    monkeypatch.setattr(writing, "FORMAT_VERSION", 3)
    write(tmp_path / "newer.mcap", [0])
    causes = {
        "empty": "is empty",
        "text": "not an MCAP recording",
        "pipe": "not an ordinary file",
        "foreign": "not written by `nasion record`",
        "newer": "version 3.*upgrade",
        "absent": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(NasionError, match=rf"{name}\.mcap: .*{cause}"):
            open_recording(tmp_path / f"{name}.mcap")


def test_a_range_a_source_and_rounds_choose_the_frames(tmp_path):
    file = write(tmp_path / "a.mcap", range(8), sources=("door", "hall"))
    assert playlist(file).frames == 8
    assert names(playlist(file, start_s=2, end_s=4), rounds=2) == ["2", "3", "4"] * 2
    assert names(playlist(file, start_s=2, sources=["hall"])) == ["3", "5", "7"]
    with pytest.raises(NasionError, match=r"no frame of yard .* lasts 7\.0 s"):
        playlist(file, sources=["yard"]).items(None)


def test_scan_files_go_by_name_with_their_sidecars_and_their_own_times(tmp_path):
    for name, at_s in ("10.npy", 7), ("2.npy", 3), ("1.npy", 0), ("intrinsics.json", 0), ("notes.txt", 0):
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (START + at_s, START + at_s))
    items = list(playlist(tmp_path).items())
    assert [(item.capture.content, item.position_s, item.capture.tracked) for item in items] == [
        (ScanFile(name, {"intrinsics.json": b"intrinsics.json"}), at_s, False)
        for name, at_s in [(b"1.npy", 0), (b"2.npy", 3), (b"10.npy", 7)]
    ]
    items = list(playlist(tmp_path, stream_rate=4, reading=ReadOptions("m", None, tmp_path / "notes.txt")).items())
    assert [(item.position_s, item.capture.tracked) for item in items] == [(0, True), (0.25, True), (0.5, True)]
    assert (items[0].capture.content.units, items[0].capture.content.sidecars["1.json"]) == ("m", b"notes.txt")


def test_each_kind_of_change_is_told_and_nothing_else():
    before = next(iter(open_recording(RECORDING_VERSION_1))).result
    (face,) = before.faces
    identity, (x, y, z) = face.identity, face.landmarks["nose_tip"]

    def kinds(**fields):
        return [change.kind for change in changes(before, replace(before, faces=[replace(face, **fields)], seq=99))]

    def scored(by):
        return replace(identity, candidates=[replace(identity.candidates[0], score=identity.candidates[0].score + by)])

    assert kinds(track=7, identity=scored(0.05)) == []
    assert kinds(identity=replace(identity, person="renamed")) == []
    assert kinds(identity=replace(identity, person_id="enrolled-afresh")) == []
    assert kinds(identity=replace(identity, person="sim-02", person_id="another")) == ["identity"]
    assert kinds(identity=identity.without(identity.person_id)) == ["identity"]
    assert kinds(identity=scored(1)) == ["score"]
    assert kinds(landmarks={**face.landmarks, "nose_tip": (x + 2, y, z)}) == ["landmarks"]
    assert kinds(landmarks={**face.landmarks, "nose_tip": (x + 200, y, z)}) == ["face_lost", "face_found"]
    assert kinds(pose=replace(face.pose, roll=face.pose.roll + 359.5)) == []
    assert kinds(pose=replace(face.pose, yaw=face.pose.yaw + 3)) == ["pose"]
    assert kinds(quality=replace(face.quality, advice=["a new word"])) == ["advice"]
    assert [change.kind for change in changes(before, replace(before, error="cut", faces=[]))] == ["rejection"]
    other = replace(face, landmarks={**face.landmarks, "nose_tip": (x + 200, y, z)})
    assert changes(replace(before, faces=[face, other]), replace(before, faces=[other, face])) == []


def test_scores_are_set_side_by_side_for_the_best_candidate_of_either_result():
    before = next(iter(open_recording(RECORDING_VERSION_1))).result
    (face,) = before.faces
    best = face.identity.candidates[0]
    other = replace(best, person="sim-09", person_id="another", score=0.9)
    identity = replace(face.identity, candidates=[other, replace(best, score=0.4)])
    after = replace(before, faces=[replace(face, identity=identity)])
    assert scores(before, after) == [Scores(1, "sim-09", None, 0.9), Scores(1, "sim-01", best.score, 0.4)]
    assert scores(before, before) == [Scores(1, "sim-01", best.score, best.score)]
