"""The `[sinks.NAME]` tables of the settings: what all kinds of sink have in common."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Struct

from nasion.daemon.protocol.wire import doc
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.plug_ins import load_plug_in

EventClass = Literal["scans", "visits", "forgotten", "frames", "edits"]


class Secret(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Where to find a password or key, so that the settings never hold one."""

    file: Annotated[Path | None, doc("A file that holds the secret on one line")] = None
    env: Annotated[str | None, doc("An environment variable that holds the secret")] = None

    def __post_init__(self) -> None:
        if (self.file is None) == (self.env is None):
            raise ValueError('a secret is either { file = "PATH" } or { env = "NAME" }')

    def read(self) -> str:
        if self.file is None:
            text = os.environ.get(self.env or "", "")
        else:
            with file_errors(self.file):
                text = self.file.read_text("utf-8-sig", errors="replace")
        text = text.strip()
        if not text or not text.isprintable() or "\ufffd" in text:
            place = self.file or f"the environment variable {self.env}"
            raise NasionError(f"{place} has to hold a secret, as one line of UTF-8 text")
        return text


class SinkSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys that every sink takes. A kind of sink adds its own in a subclass."""

    events: Annotated[tuple[EventClass, ...], doc("What to send")] = ("scans", "visits", "forgotten")
    sources: Annotated[tuple[str, ...], doc("Send only these sources' events; empty is all")] = ()


class SinkEntry(Struct, frozen=True):
    """One configured sink."""

    kind: str
    settings: SinkSettings


def load_sink(kind: str) -> Any:
    """The `Sink` class of a kind."""
    return load_plug_in("nasion.sinks", kind, "kind of sink")
