"""The `nasion` command with a reader that two files bring down, since no real file is known to."""

import ctypes
import resource

from nasion.daemon.cli import main
from nasion.drivers.formats import read

CRASH, HANG = b"crash the reader", b"hang the reader"


def _poisoned(read_bytes):
    def reader(name, content, *others, **options):
        if content == CRASH:
            ctypes.string_at(0)
        while content == HANG:
            # Holds the interpreter's lock, so that no other thread and no signal handler can step in.
            ctypes.PyDLL(None).sleep(3600)
        return read_bytes(name, content, *others, **options)

    return reader


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    read.read_bytes = _poisoned(read.read_bytes)
    main()
