"""A backup is a tar file of a manifest, the journal and the gallery. Keys and settings are not in it."""

import io
import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from nasion.daemon.maintenance import erasure
from nasion.daemon.protocol.requests import NoteCopy, Restore
from nasion.daemon.protocol.wire import as_text
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.state_folder import StateFolder, private_folder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.database import FILE_NAME as GALLERY
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import make_private_file

FORMAT_VERSION = 1
MANIFEST, JOURNAL = "manifest.json", "journal.sqlite"


def back_up(state: StateFolder, out: Path) -> None:
    """`out` appears only when it is whole."""
    if not (state.journal.exists() or (state.gallery / GALLERY).exists()):
        raise NasionError(f"there is no station in {state.path}")
    if out.exists():
        raise NasionError(f"{out}: exists already, and is left as it is")
    with _explained(out), tempfile.TemporaryDirectory(prefix=".nasion-", dir=out.parent) as scratch:
        folder = Path(scratch)
        # The journal first: if somebody is forgotten in between, the gallery's copy says so, and a restore scrubs.
        if state.journal.exists():
            _copy(state.journal, folder / JOURNAL)
        with Journal(folder / JOURNAL) as journal, Gallery(state.gallery) as gallery:
            journal.append([], notes={"unsynced_in": None})
            gallery.backup(folder / GALLERY)
        (folder / MANIFEST).write_text(json.dumps({"format": FORMAT_VERSION, "made_at": time.time()}))
        (whole := folder / "whole").touch(mode=0o600)
        with whole.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for name in MANIFEST, GALLERY, JOURNAL:
                    archive.add(folder / name, name, filter=_anonymous)
            file.flush()
            os.fsync(file.fileno())
        whole.replace(out)
    copy = NoteCopy("backup", as_text(str(out.absolute())))
    erasure.at_station(state, copy, lambda journal: erasure.note_copy(journal, copy))


def holds_anything(state: StateFolder) -> bool:
    if (state.gallery / GALLERY).exists():
        with Gallery(state.gallery) as gallery:
            if gallery.names():
                return True
    if not state.journal.exists():
        return False
    with Journal(state.journal) as journal:
        return journal.head > 0


def restore(state: StateFolder, backup: Path, by: str = "") -> None:
    """Nothing changes unless the whole backup is sound."""
    folder = private_folder(state.path / f"restoring-{uuid.uuid4().hex}")
    try:
        with _explained(backup):
            _unpack(backup, folder)

        def directly(journal: Journal) -> None:
            with Gallery(state.gallery) as gallery:
                take_over(state, folder, journal, gallery)

        erasure.at_station(state, Restore(folder.name, by=by), directly)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def take_over(
    state: StateFolder, folder: Path, journal: Journal, gallery: Gallery, progress: erasure.Progress = lambda: None
) -> None:
    """Whoever this station has forgotten since the backup was made stays forgotten."""
    with Gallery(folder, create=False) as restored, Journal(folder / JOURNAL) as other:
        names = restored.names()
        for change in gallery.changes():
            if change.kind == "forgotten" and change.person_id in names:
                restored.forget(change.person_id, change.by)
                erasure.blank_file_names(other, names[change.person_id], progress)
        erasure.catch_up(state, other, restored, progress)
        erasure.scrub_candidates(other, progress=progress)
        erasure.wipe_if_due(other)
        copies = list(dict.fromkeys(erasure.copies(other) + erasure.copies(journal)))
        restored.backup(gallery.file)
        journal.take_over(other, {"copies": copies, "expectations": {}, "wipe_due": True}, progress)
    shutil.rmtree(state.recent, ignore_errors=True)


def _unpack(backup: Path, folder: Path) -> None:
    with tarfile.open(backup) as archive:

        def member(name: str) -> io.BufferedReader:
            if not archive.getmember(name).isreg():
                raise KeyError(name)
            return archive.extractfile(name)  # type: ignore[return-value]

        if (version := json.loads(member(MANIFEST).read(4096))["format"]) > FORMAT_VERSION:
            raise NasionError(f"{backup} has format version {version}, from a newer nasion: upgrade to open it")
        for name in GALLERY, JOURNAL:
            make_private_file(folder / name)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(member(name), file, 1 << 20)
            with closing(sqlite3.connect(folder / name)) as db:
                if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError(f"its {name} is damaged")
    # Opening checks their format versions.
    with Gallery(folder, create=False), Journal(folder / JOURNAL):
        pass


def _copy(database: Path, target: Path) -> None:
    """One consistent moment of a database that is being written to."""
    make_private_file(target)
    with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(target)) as copy:
        source.backup(copy)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o600
    return member


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        with file_errors(file):
            yield
    except sqlite3.DatabaseError as error:
        raise NasionError(f"{file}: {error}") from error
    except (tarfile.TarError, EOFError, KeyError, TypeError, ValueError) as error:
        raise NasionError(f"{file}: not a backup of a station, or one that is cut short") from error
