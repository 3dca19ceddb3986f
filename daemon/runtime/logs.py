"""Logs go to standard error: readable on a terminal, JSON otherwise. They name no person, and so no scan file."""

import io
import logging
import os
import sys
from contextlib import suppress
from typing import Any

import structlog


class _StandardError(io.StringIO):
    """A log on a full disk, or in a closed terminal, must not take the station down with it."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
        return len(text)


def start_logging(part: str, quiet: bool = False) -> None:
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
