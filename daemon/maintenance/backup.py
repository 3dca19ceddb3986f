"""Making a backup, and checking and restoring one.

A backup is a tar file of the gallery, the journal, the record of removals, and a manifest with their SHA-256 digests.
"""

import hashlib
import lzma
import os
import shutil
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from nasion.daemon.maintenance.scratch import scratch_folder
from nasion.daemon.maintenance.stopped import ask_station
from nasion.daemon.protocol.maintenance import FollowGallery, Restore
from nasion.daemon.storage.copies import note_copy, noted_copies
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.json_files import write_stored
from nasion.daemon.storage.removals import read_removals
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.database import FILE_NAME as GALLERY
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import make_private_file
from nasion.pipeline.support.storage import DamageError

FORMAT_VERSION = 2
_MANIFEST = "manifest.json"
_JOURNAL = "journal.sqlite"
_REMOVALS = "removals.json"
_MEMBERS_BY_FORMAT = {1: (GALLERY, _JOURNAL), 2: (GALLERY, _JOURNAL, _REMOVALS)}
_LARGEST_MANIFEST_BYTES = 4096
_EVENTS_CHECKED_AT_A_TIME = 10_000


class _Manifest(msgspec.Struct):
    format: int
    made_at: float = 0.0
    sha256: dict[str, str] = {}


def back_up(state: StateFolder, out: Path) -> None:
    """Write a backup of a running or a stopped station. `out` appears only when it is whole."""
    if not (state.journal.exists() or (state.gallery / GALLERY).exists()):
        raise NasionError(f"there is no station in {state.path}")
    if out.exists():
        raise NasionError(f"{out}: exists already, and is left as it is")
    if state.restored_journal.exists():
        ask_station(state, FollowGallery())
    with scratch_folder(state, out.parent) as folder, file_errors(out):
        _copy_station(state, folder)
        members = _MEMBERS_BY_FORMAT[FORMAT_VERSION]
        manifest = _Manifest(FORMAT_VERSION, time.time(), {name: _sha256(folder / name) for name in members})
        (folder / _MANIFEST).write_bytes(msgspec.json.encode(manifest))
        whole = folder / "whole"
        whole.touch(mode=0o600)
        with whole.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for name in _MANIFEST, *members:
                    archive.add(folder / name, name, filter=_without_owner)
            file.flush()
            os.fsync(file.fileno())
        note_copy(state, "backup", out)
        whole.replace(out)


def holds_anything(state: StateFolder) -> bool:
    """Whether a restore would replace people or results. A damaged file may hold some."""
    try:
        if (state.gallery / GALLERY).exists():
            with Gallery(state.gallery) as gallery:
                if gallery.names():
                    return True
        if not state.journal.exists():
            return False
        with Journal(state.journal) as journal:
            return journal.head > 0
    except DamageError:
        return True


def restore(state: StateFolder, backup: Path, by: str = "") -> list[Path]:
    """Replace a station's journal and gallery, if the whole backup is sound. Gives the damaged files set aside."""
    already_aside = state.damaged_files()
    with scratch_folder(state) as folder:
        with _as_refusal(backup):
            _unpack(backup, folder)
        ask_station(state, Restore(folder.name, by=by))
    return [file for file in state.damaged_files() if file not in already_aside]


def _copy_station(state: StateFolder, folder: Path) -> None:
    # The journal goes first. If somebody is forgotten meanwhile, the gallery's copy says so, and a restore follows it.
    if state.journal.exists():
        with Journal(state.journal) as journal:
            journal.backup(folder / _JOURNAL)
    with Gallery(state.gallery) as gallery:
        gallery.backup(folder / GALLERY)
    write_stored(folder / _REMOVALS, read_removals(state.removals))
    try:
        with Journal(folder / _JOURNAL) as journal, Gallery(folder) as gallery:
            journal.note(unsynced_in=None, copies=[*journal.bookkeeping.copies, *noted_copies(state)])
            journal.check_structure()
            gallery.check_structure()
    except DamageError as error:
        raise DamageError(f"no backup was made, since the station's files are damaged: {_cause(error)}") from error


def _unpack(backup: Path, folder: Path) -> None:
    with tarfile.open(backup) as archive:
        manifest = msgspec.json.decode(_member(archive, _MANIFEST).read(_LARGEST_MANIFEST_BYTES), type=_Manifest)
        if manifest.format > FORMAT_VERSION:
            raise NasionError(f"{backup} has format version {manifest.format}, from a newer nasion: upgrade to open it")
        for name in _MEMBERS_BY_FORMAT[manifest.format]:
            make_private_file(folder / name)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(_member(archive, name), file, 1 << 20)
            if (manifest.format > 1 or manifest.sha256) and _sha256(folder / name) != manifest.sha256.get(name):
                raise DamageError(f"its {name} fails its checksum")
    # Opening checks their format versions, and upgrades them.
    with Gallery(folder, create=False) as gallery, Journal(folder / _JOURNAL) as journal:
        if manifest.format == 1:
            _check_without_checksums(gallery, journal)
            # Upgrading dropped the references. A running station would stand still while it computed them.
            gallery.snapshot()


def _check_without_checksums(gallery: Gallery, journal: Journal) -> None:
    """Read everything in a backup of format 1."""
    gallery.check_structure()
    journal.check_structure()
    gallery.check_samples()
    gallery.people()
    after = 0
    while events := journal.read(after, _EVENTS_CHECKED_AT_A_TIME):
        after = events[-1].seq
    if gallery.damage() or journal.damaged:
        raise DamageError("a sample fails its checksum" if gallery.damage() else "an event cannot be read")


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    file = archive.extractfile(name) if archive.getmember(name).isreg() else None
    if file is None:
        raise KeyError(name)
    return file


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o600
    return member


def _cause(error: DamageError) -> str:
    """The cause alone, since the whole message names a file in the working folder."""
    return str(error.__cause__ or error)


@contextmanager
def _as_refusal(backup: Path) -> Iterator[None]:
    try:
        with file_errors(backup):
            yield
    except DamageError as error:
        raise NasionError(f"{backup}: the backup is damaged, and nothing was changed: {_cause(error)}") from error
    except (tarfile.TarError, EOFError, KeyError, msgspec.DecodeError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise NasionError(f"{backup}: not a backup of a station, or one that is damaged or cut short") from error
