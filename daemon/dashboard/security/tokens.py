"""Named tokens. Each is a file, so a command can add or revoke one while the dashboard runs."""

import hmac
import re
import secrets
import time
from contextlib import suppress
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
    """What lets a person or a program use the dashboard."""

    name: str
    access: Access
    secret: str
    created_at: str
    created_by: str = ""
    version: int = 1

    @property
    def text(self) -> str:
        """What a client presents."""
        return f"{self.name}.{self.secret}"


class TokenChange(msgspec.Struct, frozen=True):
    """A line of the log of changes: a token was granted or revoked."""

    change: Literal["token_granted", "token_revoked"]
    name: str
    access: Access
    by: str
    time: float


class _RevokedToken(msgspec.Struct, frozen=True):
    """What is kept of a revoked token, for the log. The secret is not."""

    changes: list[TokenChange]
    version: int = 1


class Tokens:
    """The tokens in a state folder."""

    def __init__(self, state: StateFolder) -> None:
        self._folder = state.dashboard / "tokens"
        self._revoked = state.dashboard / "revoked-tokens"

    def all(self) -> list[Token]:
        return [self.named(path.stem) for path in sorted(self._folder.glob("*.json"))]

    def named(self, name: str) -> Token:
        return read_stored(self._existing(name), Token, "a dashboard's token")

    def first(self) -> Token:
        """The admin token that a dashboard's link carries. After it is revoked, a new one takes its name."""
        return self.named(FIRST_TOKEN) if self._path(FIRST_TOKEN).exists() else self.add(FIRST_TOKEN, "admin")

    def add(self, name: str, access: Access, by: str = "") -> Token:
        if self._path(name).exists():
            raise NasionError(f"there is already a token named {name}; revoke it first")
        token = Token(name, access, secrets.token_hex(16), datetime.now(UTC).isoformat(timespec="seconds"), by)
        write_stored(self._path(name), token)
        return token

    def revoke(self, name: str, by: str = "") -> None:
        """End a token, even if its file is damaged or the disk has no room to log it."""
        path = self._existing(name)
        with suppress(NasionError):
            token = self.named(name)
            changes = [_grant_of(token), TokenChange("token_revoked", name, token.access, by, time.time())]
            write_stored(self._revoked / f"{time.time_ns()}.json", _RevokedToken(changes))
        path.unlink()

    def changes(self) -> list[TokenChange]:
        """Every grant and revocation, in no order. A damaged file is left out, as it lets nobody in."""
        changes = []
        for path in self._folder.glob("*.json"):
            with suppress(NasionError, ValueError):
                changes.append(_grant_of(self.named(path.stem)))
        for path in self._revoked.glob("*.json"):
            with suppress(NasionError):
                changes += read_stored(path, _RevokedToken, "a revoked token").changes
        return changes

    def verify(self, presented: str) -> Token | None:
        """The token that a client presented, or None if it is not valid."""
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


def _grant_of(token: Token) -> TokenChange:
    granted_at = datetime.fromisoformat(token.created_at).timestamp()
    return TokenChange("token_granted", token.name, token.access, token.created_by, granted_at)


def link_of(state: StateFolder, name: str = FIRST_TOKEN) -> str:
    """The link with a token, to where the folder's dashboard listens or last listened."""
    if (address := DashboardAddress.last(state)) is None:
        raise NasionError(f"no dashboard has run on {state.path} yet: start one with `nasion run`")
    tokens = Tokens(state)
    return address.link((tokens.first() if name == FIRST_TOKEN else tokens.named(name)).text)
