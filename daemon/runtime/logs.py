"""Logs go to standard error: readable on a terminal, JSON otherwise. They hold no person's or scan's name."""

import io
import logging
import os
import sys
from contextlib import suppress
from typing import Any

import structlog


class _StandardError(io.StringIO):
    """Writes to standard error and ignores failures, so that a full disk or a closed terminal stops nothing."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
        return len(text)


def start_logging(part: str, quiet: bool = False) -> None:
    """Set up this process's log, whose lines say which `part` wrote them. `quiet` keeps only warnings and errors."""
    readable = sys.stderr.isatty()
    ending: list[Any] = (
        # The default formatter would print local variables, which may hold names.
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if readable
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if readable else "iso", utc=not readable),
            *ending,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING if quiet else logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(_StandardError()),
    )
    structlog.contextvars.bind_contextvars(part=part)
