"""Recording and replay on small and large simulated inputs: the file alone, and then the commands as a user runs them.

The file is set beside MCAP's own writer and reader, and a replay of files beside `nasion identify`, which does the same
work without a station.
"""

import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from mcap.reader import make_reader
from mcap.writer import Writer
from msgspec.structs import replace

from benchmarks.rig import NASION, camera_frame, cpu_s, enrol_people, family, laser_scan, report, results_of, simulator
from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.client.connection import Client
from nasion.daemon.client.sender import Sender
from nasion.daemon.launch import launched
from nasion.daemon.protocol.events import Methods, Result
from nasion.daemon.recording.playlist import Playlist, PlaylistItem, Selection, frame_message
from nasion.daemon.recording.reader import open_recording
from nasion.daemon.recording.topics import messages_of
from nasion.daemon.recording.writer import RecordingWriter
from nasion.daemon.settings.model import Settings
from nasion.drivers import write_scan
from nasion.drivers.capture import Capture, ScanFile
from nasion.drivers.simulator import Scene, Subject

TAKES = 16


def inputs(folder):
    """Each kind's distinct scans and its number of frames. No chunk holds one scan twice, which would flatter zstd."""
    large = Scene((Subject(1),), columns=640, rows=480, focal_px=2000, wall=True)
    write_scan(folder / "large.wrl", simulator().scan(large, 0).image)
    yield "laser 200x200", "", [laser_scan(1, take=take) for take in range(2 * TAKES)], 600
    yield "depth camera 640x480", "", [camera_frame(1, take) for take in range(TAKES)], 600
    yield "VRML 640x480", "large.wrl", [ScanFile((folder / "large.wrl").read_bytes())], 10


def timed(work):
    """Seconds on the clock, and of CPU with that of the children, running or ended."""

    def used_s():
        ended_s = sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return ended_s + cpu_s(family(os.getpid())[1:])

    before_s, began = used_s(), time.perf_counter()
    work()
    return time.perf_counter() - began, used_s() - before_s


def measure(what, kind, frames, work, **more):
    wall_s, used_s = timed(work)
    figures = {"seconds": wall_s, "ms_a_frame": wall_s * 1000 / frames, "cpu_ms_a_frame": used_s * 1000 / frames}
    report(what=what, input=kind, frames=frames, **{name: round(value, 3) for name, value in figures.items()}, **more)


def command(*arguments):
    return lambda: subprocess.run([*NASION, *map(str, arguments)], check=True, capture_output=True)


def the_file(kind, captures, file):
    messages = [frame_message(PlaylistItem(0, 0, "bench", capture)) for capture in captures]
    result, frames = Result("", None, [], "bench", "", "live", Methods(), 1e9, 1e9, 0), len(captures)

    def write(result=result):
        with RecordingWriter(file) as writer:
            for number, message in enumerate(messages):
                writer.add(message, result, 1e9 + number / 30)

    def write_plainly():
        writer = Writer(str(file.with_suffix(".plain")))
        writer.start()
        channel = writer.register_channel("/frames", "", 0)
        for number, message in enumerate(messages):
            writer.add_message(channel, number, message, number)
        writer.finish()

    def read_plainly():
        with file.open("rb") as opened:
            sum(1 for _ in make_reader(opened, validate_crcs=True).iter_messages())

    # Load the readers now, so that no figure includes that.
    messages_of(messages[0], result)
    # A rejected frame is not read and drawn for viewers, which leaves the work that MCAP's own writer does.
    measure("write without images, synced", kind, frames, lambda: write(replace(result, error="rejected")))
    file.unlink()
    measure("write, synced", kind, frames, write)
    measure("write with mcap's defaults, not synced", kind, frames, write_plainly)
    report(what="size", input=kind, kb_a_frame=file.stat().st_size // frames // 1000, raw_kb=len(messages[0]) // 1000)
    measure("read", kind, frames, lambda: sum(1 for _ in open_recording(file)))
    measure("read with mcap", kind, frames, read_plainly)
    last = Selection(start_s=(frames - 1.5) / 30)
    measure("seek to the last frame", kind, 1, lambda: Playlist([file], last, ReadOptions()).items())
    file.unlink()
    file.with_suffix(".plain").unlink()


def the_commands(kind, captures, file, state):
    frames = len(captures)
    with launched(Settings(state=state), log=subprocess.DEVNULL) as address, Client(address) as client:

        def send(source_id):
            with Sender(address, source_id) as sender:
                for capture in captures:
                    sender.send(capture)
                sender.flush()

        measure("a station, not recorded", kind, frames, lambda: send("alone"))
        after, record = client.read(None).head, [*NASION, "record", file, "--state", state]
        with subprocess.Popen(record, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as recorder:
            recorder.stderr.readline()
            measure("a station, recorded", kind, frames, lambda: send("recorded"))
            recorder.terminate()
        report(what="missed", input=kind, frames=len(results_of(client, after)) - len(list(open_recording(file))))
    measure("nasion replay, one frame", kind, 1, command("replay", file, "--state", state, "--end", 0))
    measure("nasion replay", kind, frames, command("replay", file, "--state", state, "--json"))
    file.unlink()


def a_folder(folder, state, files=200):
    folder.mkdir()
    for number in range(files):
        write_scan(folder / f"{number}.wrl", laser_scan(1, take=number % TAKES))
    for name in "replay", "identify":
        measure(f"nasion {name}", "a folder of VRML 200x200", files, command(name, folder, "--state", state, "--json"))


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        enrol_people(folder / "state" / "gallery", range(1, 11))
        for kind, file_name, scans, frames in inputs(folder):
            captures = [Capture(scans[number % len(scans)], file_name) for number in range(frames)]
            the_file(kind, captures, folder / "file.mcap")
            the_commands(kind, captures, folder / "station.mcap", folder / "state")
        a_folder(folder / "scans", folder / "state")


if __name__ == "__main__":
    main()
