"""Named tokens. Each is a file, so a command can add or revoke one under a running dashboard."""

import hmac
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from nasion.daemon.dashboard.address import DashboardAddress
from nasion.daemon.protocol.wire import SOURCE_ID_PATTERN
from nasion.daemon.storage.json_files import read_stored, write_stored
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError

Access = Literal["read", "admin"]
FIRST_TOKEN = "operator"


class Token(msgspec.Struct, frozen=True):
    name: str
    access: Access
    secret: str
    created_at: str
    version: int = 1

    @property
    def text(self) -> str:
        """What a client presents."""
        return f"{self.name}.{self.secret}"


class Tokens:
    def __init__(self, state: StateFolder) -> None:
        self._folder = state.dashboard / "tokens"

    def all(self) -> list[Token]:
        return [self.named(path.stem) for path in sorted(self._folder.glob("*.json"))]

    def named(self, name: str) -> Token:
        return read_stored(self._existing(name), Token, "a dashboard's token")

    def first(self) -> Token:
        """The admin token that a dashboard's link carries. After it is revoked, a new one takes its name."""
        return self.named(FIRST_TOKEN) if self._path(FIRST_TOKEN).exists() else self.add(FIRST_TOKEN, "admin")

    def add(self, name: str, access: Access) -> Token:
        if self._path(name).exists():
            raise NasionError(f"there is already a token named {name}; revoke it first")
        token = Token(name, access, secrets.token_hex(16), datetime.now(UTC).isoformat(timespec="seconds"))
        write_stored(self._path(name), token)
        return token

    def revoke(self, name: str) -> None:
        self._existing(name).unlink()

    def holder(self, presented: str) -> Token | None:
        try:
            token = self.named(presented.rpartition(".")[0])
        except NasionError:
            return None
        return token if hmac.compare_digest(token.text.encode(), presented.encode(errors="replace")) else None

    def _existing(self, name: str) -> Path:
        if not (path := self._path(name)).exists():
            raise NasionError(f"there is no token named {name}: `nasion dashboard tokens` lists them")
        return path

    def _path(self, name: str) -> Path:
        if not re.match(SOURCE_ID_PATTERN, name):
            raise NasionError(f"{name!r} cannot name a token: use up to 64 letters, digits, '.', '-' and '_'")
        return self._folder / f"{name}.json"


def link_of(state: StateFolder, name: str = FIRST_TOKEN) -> str:
    """The link with a token, to where the folder's dashboard listens or last listened."""
    if (address := DashboardAddress.last(state)) is None:
        raise NasionError(f"no dashboard has run on {state.path} yet: start one with `nasion run`")
    tokens = Tokens(state)
    return address.link((tokens.first() if name == FIRST_TOKEN else tokens.named(name)).text)
