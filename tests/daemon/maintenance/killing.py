"""Commands and a bus in a process that kills itself just before its nth write."""

import os
import signal
import sqlite3
import sys
from importlib import import_module

from nasion.daemon.bus import server
from nasion.daemon.cli import main
from nasion.daemon.settings.model import Settings
from nasion.pipeline.calibration import site_verifier

# The fork server does this once, for all the processes.
site_verifier("default", {})
for name in "backup", "erase", "people":
    import_module(f"nasion.daemon.cli.commands.{name}")

_FILE_CHANGES = {"os.rename", "os.remove", "os.symlink", "shutil.rmtree"}
_writes_left = None


def _count_write():
    global _writes_left
    if _writes_left is not None:
        _writes_left -= 1
        if not _writes_left:
            os.kill(os.getpid(), signal.SIGKILL)


def run_until_killed(kill_at, work, *arguments):
    """`work` is called with a function that starts the count."""
    connect = sqlite3.connect

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(lambda statement: statement == "BEGIN IMMEDIATE" and _count_write())
        return db

    def start_counting():
        global _writes_left
        _writes_left = kill_at

    sqlite3.connect = traced
    sys.addaudithook(lambda event, _: event in _FILE_CHANGES and _count_write())
    work(start_counting, *arguments)


def command(start_counting, words):
    start_counting()
    main([*words])


def serve_bus(start_counting, state, ready):
    def is_ready(_):
        start_counting()
        ready.set()

    server.Notifier.ready = is_ready
    settings = Settings(state=state)
    with settings.folder.locked():
        server.serve(settings)
