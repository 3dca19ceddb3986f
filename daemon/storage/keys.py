"""CURVE keys for hosts that reach a station over TCP.

The station keeps its own pair and the public half of each key that it gave out. A key file holds the rest.
"""

import re
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import zmq

from nasion.daemon.protocol.wire import SOURCE_ID_PATTERN, Role
from nasion.daemon.storage.state_folder import StateFolder, private_folder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import make_private_file

Z85 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]
Stored = TypeVar("Stored")


class KeyPair(msgspec.Struct, frozen=True):
    """A CURVE public key and its secret, as Z85 text."""

    public: Z85
    secret: Z85

    @classmethod
    def new(cls) -> "KeyPair":
        return cls(*(half.decode() for half in zmq.curve_keypair()))


class Grant(msgspec.Struct, frozen=True):
    """A key that the station accepts, and its role. A source's key may send only as the `sources` listed."""

    name: str
    role: Role
    public: Z85
    sources: list[str] = []


class KeyFile(msgspec.Struct, frozen=True):
    """All that another host needs to reach the station in one role."""

    name: str
    role: Role
    endpoint: Annotated[str, msgspec.Meta(pattern=r"^tcp://.+:\d+$")]
    station: Z85
    key: KeyPair

    @classmethod
    def read(cls, path: Path) -> "KeyFile":
        return _read(path, cls)


class Keyring:
    """A station's own key pair, and the keys that it has given out."""

    def __init__(self, state: StateFolder) -> None:
        self._own = state.keys / "station.json"
        self._granted = state.keys / "granted"

    def own(self) -> KeyPair:
        if not self._own.exists():
            private_folder(self._own.parent)
            _write_new(self._own, KeyPair.new())
        return _read(self._own, KeyPair)

    def grants(self) -> list[Grant]:
        return [_read(path, Grant) for path in sorted(self._granted.glob("*.json"))]

    def grant(self, name: str, role: Role, sources: list[str], endpoint: str, out: Path) -> None:
        path = self._path(name)
        if path.exists():
            raise NasionError(f"there is already a key named {name}; revoke it first")
        key = KeyPair.new()
        _write_new(out, KeyFile(name, role, endpoint, self.own().public, key))
        private_folder(self._granted)
        _write_new(path, Grant(name, role, key.public, sources))

    def revoke(self, name: str) -> None:
        try:
            self._path(name).unlink()
        except FileNotFoundError:
            raise NasionError(f"there is no key named {name}") from None

    def _path(self, name: str) -> Path:
        if not re.match(SOURCE_ID_PATTERN, name):
            raise NasionError(f"{name!r} cannot name a key: use up to 64 letters, digits, dots, dashes and underscores")
        return self._granted / f"{name}.json"


def _read(path: Path, kind: type[Stored]) -> Stored:
    try:
        with file_errors(path):
            return msgspec.json.decode(path.read_text("utf-8-sig"), type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise NasionError(f"{path}: not a key made by `nasion keys add`: {error}") from error


def _write_new(path: Path, value: msgspec.Struct) -> None:
    with file_errors(path):
        if path.exists():
            raise NasionError(f"{path}: exists already, and is left as it is")
        make_private_file(path)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
