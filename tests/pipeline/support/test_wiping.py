"""Overwriting unused space writes to SQLite's file directly, and must never harm a row."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from nasion.daemon.storage.journal import Journal
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.support.storage import StorageError
from tests.support.stored import noise, run_sql

ROWS = "SELECT * FROM scratch ORDER BY id"


def fill(file):
    """Leave stale copies of rows in pages, beside overflow pages and free ones. Gives the rows that stay."""
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("CREATE TABLE scratch (id INTEGER PRIMARY KEY, name TEXT UNIQUE, data BLOB)")
        for number in range(1500):
            # Each overflow page is full of bytes that could begin a b-tree page.
            data = bytes([2, 5, 10, 13, 0, 1, 15]) * (2000 if number % 13 == 0 else number % 40)
            db.execute("INSERT INTO scratch VALUES (?, ?, ?)", (number, f"secret-{number * 37 % 1500:04}", data))
        for step in 2, 3, 5:
            db.execute("DELETE FROM scratch WHERE id % ? = 0", (step,))
    return run_sql(file, ROWS)


def wipe(database):
    if isinstance(database, Journal):
        list(database.wipe())
    else:
        database.set_calibration("default", None)


def after_first_read(monkeypatch, action):
    """Have something happen between the reading of pages and the writing of zeros."""
    read = os.pread

    def read_and_act(*arguments):
        monkeypatch.setattr(os, "pread", read)
        data = read(*arguments)
        action()
        return data

    monkeypatch.setattr(os, "pread", read_and_act)


def refill(db):
    """Insert rows into the space that was unused."""
    db.execute("INSERT INTO scratch SELECT id + 1, name || 'b', 'new' FROM scratch")


def assert_sound(file, rows):
    assert run_sql(file, "PRAGMA integrity_check") == [("ok",)]
    assert run_sql(file, ROWS) == rows


@pytest.mark.parametrize("layout", ["page_size = 512", "page_size = 4096", "page_size = 65536", "auto_vacuum = 2"])
def test_every_kind_of_page_keeps_its_rows(tmp_path, layout):
    with Gallery(tmp_path) as gallery, closing(sqlite3.connect(gallery.file)) as db:
        db.executescript(f"PRAGMA {layout}; VACUUM")
    rows = fill(gallery.file)
    with Gallery(tmp_path) as gallery:
        assert gallery.rows("PRAGMA freelist_count") > [(0,)]
        wipe(gallery)
    assert_sound(gallery.file, rows)
    stored = {piece[:4].decode() for piece in gallery.file.read_bytes().split(b"secret-")[1:] if piece[:4].isdigit()}
    assert stored == {name[7:] for _, name, _ in rows}


def test_a_process_that_dies_in_the_middle_of_a_write_harms_nothing(tmp_path):
    with Gallery(tmp_path) as gallery:
        rows = fill(gallery.file)
    script = """import os, sys
from nasion.pipeline.gallery.gallery import Gallery
write = os.pwrite
os.pwrite = lambda file, zeros, at: write(file, zeros[: len(zeros) // 2], at) and os._exit(9)
Gallery(sys.argv[1]).set_calibration("default", None)"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 9
    assert_sound(gallery.file, rows)
    with Gallery(tmp_path) as gallery:
        assert gallery.wipe_due


def test_no_other_connection_writes_to_the_journal_meanwhile(tmp_path, monkeypatch):
    with Journal(tmp_path / "journal.sqlite") as journal:
        fill(journal.file)
        with closing(sqlite3.connect(journal.file, timeout=0, isolation_level=None)) as other:
            expected = []

            def write():
                with suppress(sqlite3.OperationalError):
                    refill(other)
                expected.extend(other.execute(ROWS))
                other.execute("PRAGMA wal_checkpoint")

            after_first_read(monkeypatch, write)
            wipe(journal)
    assert_sound(journal.file, expected)


def test_a_gallery_that_another_tool_gave_a_log_is_not_checkpointed_meanwhile(tmp_path, monkeypatch):
    with Gallery(tmp_path) as gallery:
        fill(gallery.file)
        with closing(sqlite3.connect(gallery.file, timeout=0, isolation_level=None)) as other:
            other.execute("PRAGMA journal_mode = WAL")
            refill(other)
            rows = other.execute(ROWS).fetchall()
            after_first_read(monkeypatch, lambda: other.execute("PRAGMA wal_checkpoint"))
            wipe(gallery)
    assert_sound(gallery.file, rows)


def test_a_gallery_whose_log_cannot_be_emptied_stays_due(tmp_path):
    with Gallery(tmp_path) as gallery, closing(sqlite3.connect(gallery.file)) as reader:
        reader.execute("PRAGMA journal_mode = WAL")
        reader.execute("BEGIN").execute("SELECT * FROM people")
        with pytest.raises(StorageError, match="write-ahead log"):
            wipe(gallery)
        assert gallery.wipe_due


def test_a_file_that_takes_the_gallerys_place_while_it_is_opened_is_left_alone(tmp_path, monkeypatch):
    with Gallery(tmp_path / "new") as new, Gallery(tmp_path / "old") as old:
        fill(new.file)
        old.forget(old.add("sim-gone", noise(1), 0.9)[0], wipe=False)
    before = shutil.copy(new.file, tmp_path / "before")
    connect = sqlite3.connect

    def connect_and_replace(*arguments, **options):
        db = connect(*arguments, **options)
        new.file.replace(old.file)
        return db

    monkeypatch.setattr(sqlite3, "connect", connect_and_replace)
    with Gallery(old.folder) as gallery, pytest.raises(StorageError):
        gallery.wipe()
    assert old.file.read_bytes() == before.read_bytes()


def test_closing_a_gallery_that_wiped_leaves_another_connection_its_lock(tmp_path):
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    with Gallery(tmp_path) as writer:
        wiper = Gallery(tmp_path)
        wipe(wiper)
        with writer.transaction(write=True):
            wiper.close()
            other = subprocess.run([sys.executable, "-c", script, writer.file], capture_output=True, check=False)
    assert b"database is locked" in other.stderr
