"""Files that earlier releases stored, and a stopped station to fill with made-up results."""

import sqlite3
import tarfile
import uuid
from contextlib import closing, contextmanager

import numpy as np

from benchmarks.rig import ROOT
from nasion.daemon.maintenance.stopped import open_station
from nasion.daemon.protocol.events import Methods, Result
from nasion.daemon.storage.journal import frame_digest
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.camera import Camera
from nasion.pipeline.face import Pose, Quality
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.report import Candidate, FaceReport, Identity
from tests.support.commands import nasion_in_process

# Every later release has to open these, so they are never made again. All were made from simulated scans.
RECORDING_VERSION_1 = ROOT / "tests/daemon/recording/recording-version-1.mcap"
BACKUP_VERSION_1 = ROOT / "tests/daemon/maintenance/backup-v1.tar.xz"
# The `state` of a bus that was killed during a stream, an earlier `backup.tar` of it, and `events.jsonl` from `tail`.
STATION_VERSION_1 = ROOT / "tests/daemon/storage/station-version-1.tar.xz"


def unpack_station_version_1(folder):
    with tarfile.open(STATION_VERSION_1) as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return StoppedStation(folder / "state")


def noise(seed, side=12):
    """A surface that is quick to store, and is no face."""
    return RangeImage(np.random.default_rng(seed).uniform(900, 1000, (side, side)).astype("f4"), Camera(1, 1, 0, 0))


def face(person_id=None, candidates=()):
    candidates = [Candidate(person_id=one, score=1.0) for one in candidates]
    identity = Identity(decision="match" if person_id else "unknown", person_id=person_id, candidates=candidates)
    return FaceReport(1.0, {"nose_tip": (0, 0, 0)}, Pose(0, 0, 0), Quality(1, []), ((0, 0, 0), (1, 1, 1)), identity)


def result(source="", *who, source_id="a", error=None, captured_at=0.0, **details):
    """A result with a face for each person id, or for a stranger where that is None."""
    faces = [one if isinstance(one, FaceReport) else face(one) for one in who]
    frame_id = uuid.uuid4().hex
    return Result(source, error, faces, source_id, frame_id, "live", Methods(), captured_at, 0.0, 0.0, **details)


def run_sql(file, statement, *values):
    with closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement, values).fetchall()


def flip_bit(file, where):
    """Flip one bit in the middle of these bytes, wherever the file has them."""
    data = file.read_bytes()
    assert where in data
    middle = len(where) // 2
    with file.open("r+b") as opened:
        opened.write(data.replace(where, where[:middle] + bytes([where[middle] ^ 0x40]) + where[middle + 1 :]))


class StoppedStation(StateFolder):
    @contextmanager
    def opened(self):
        with self.locked(), open_station(self) as files:
            yield files

    def enrol(self, name, surface=None):
        with self.opened() as (_, gallery):
            return gallery.add(name, noise(0) if surface is None else surface, 0.9)[0]

    def add(self, *results):
        with self.opened() as (journal, _):
            journal.append(results, [(frame_digest(one.source_id, one.frame_id), "done") for one in results])
        return results[-1]

    def nasion(self, *words, status=0):
        return nasion_in_process(*words, "--state", self.path, status=status)

    def names(self):
        with self.opened() as (_, gallery):
            return sorted(gallery.names().values())

    def events(self):
        with self.opened() as (journal, _):
            return journal.read(0, 10**9)

    def sources(self):
        return [event.source for event in self.events() if isinstance(event, Result)]

    def traces_of(self, *texts):
        """The files that hold any of the texts."""
        files = [path for path in self.path.rglob("*") if path.is_file()]
        return [path.name for path in files if any(text.encode() in path.read_bytes() for text in texts)]
