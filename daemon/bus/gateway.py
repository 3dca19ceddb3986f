"""The bus's sockets: one for each role in the state folder, and one with CURVE for each role that listens on TCP."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec
import structlog
import zmq
from zmq.utils import z85

from nasion.daemon.bus.frame_topic import FrameTopic
from nasion.daemon.client.address import local_endpoint, notice_dead_links
from nasion.daemon.protocol.frames import FromSource
from nasion.daemon.protocol.jobs import FromWorker
from nasion.daemon.protocol.requests import OperatorRequest, SubscriberRequest
from nasion.daemon.protocol.wire import (
    LARGEST_MESSAGE_BYTES,
    Buffer,
    Failure,
    MalformedError,
    Message,
    Role,
    decode,
    encode,
    may_act_as,
)
from nasion.daemon.storage.keys import Grant, Keyring
from nasion.daemon.storage.state_folder import StateFolder, private_folder
from nasion.pipeline.errors import NasionError

log = structlog.get_logger()
_MessageT = TypeVar("_MessageT", bound=Message, covariant=True)
_AT_A_TIME = 16
_READABLE = int(zmq.POLLIN)
# Past a role's limit by this much, ZeroMQ cuts the connection before the message takes any memory.
_CUT_OFF_BYTES = 4 << 20


@dataclass(frozen=True)
class Rules:
    """What a role may send and how large, and how many replies may wait for a peer that does not read them."""

    decoder: "msgspec.json.Decoder[Any]"
    largest_bytes: int
    queued_replies: int


RULES: dict[Role, Rules] = {
    "worker": Rules(msgspec.json.Decoder(FromWorker), LARGEST_MESSAGE_BYTES, 1000),
    "source": Rules(msgspec.json.Decoder(FromSource), LARGEST_MESSAGE_BYTES, 1000),
    "operator": Rules(msgspec.json.Decoder(OperatorRequest), LARGEST_MESSAGE_BYTES, 256),
    "subscriber": Rules(msgspec.json.Decoder(SubscriberRequest), 64 << 10, 16),
}


@dataclass(frozen=True)
class Peer:
    """One connection to the bus. `grant` says what its key allows, and is None on a local socket."""

    socket: "zmq.Socket[bytes]"
    route: bytes
    grant: Grant | None = field(default=None, compare=False)

    def send(self, message: Message, buffers: Sequence[Buffer] = (), attached: Buffer | None = None) -> bool:
        """Send without waiting. False if the peer is gone or has stopped reading. `attached` is a second part."""
        try:
            self.socket.send(self.route, zmq.SNDMORE | zmq.DONTWAIT)
        except zmq.ZMQError:
            return False
        self.socket.send(encode(message, buffers), 0 if attached is None else zmq.SNDMORE, copy=False)
        if attached is not None:
            self.socket.send(attached, copy=False)
        return True


@dataclass(frozen=True)
class Envelope(Generic[_MessageT]):
    """A message that came in, with its sender. `data` is all of it, and `buffers` are views into that."""

    peer: Peer
    message: _MessageT
    buffers: list[memoryview]
    data: memoryview

    def reply(self, answer: Message, buffers: Sequence[Buffer] = ()) -> None:
        answer.ref = self.message.ref
        self.peer.send(answer, buffers)


class _Ref(msgspec.Struct):
    ref: int = 0


class Gateway:
    """Binds every socket, checks keys, and decodes what comes in. A byte on `wake_fd` ends a wait for messages."""

    def __init__(self, state: StateFolder, listen: Mapping[Role, str], wake_fd: int) -> None:
        self.dropped = 0
        self.refused_keys = 0
        self._context = zmq.Context()
        self._context.linger = 200
        self._keyring = Keyring(state)
        self._grants: dict[str, Grant] = {}
        self._grants_read_at = 0.0
        # Each request socket's role, and whether it needs a key.
        self._roles: dict[zmq.Socket[bytes], tuple[Role, bool]] = {}
        # The local frame topic, and then the one on TCP if there is one, with the keys that have connected to it.
        self._frame_topics: list[FrameTopic] = []
        self._frames_endpoint = listen.get("frames")
        self._frames_are_bound = True
        self._frame_listeners: set[str] = set()
        self._poller = zmq.Poller()
        self._poller.register(wake_fd, zmq.POLLIN)
        self._warned_at = 0.0
        try:
            self._open(state, listen)
        except BaseException:
            self.close()
            raise

    def receive(self, timeout_s: float) -> Iterator[Envelope[Message]]:
        """Wait for messages, and give those that are well formed and within their sender's role."""
        ready = dict(self._poller.poll(int(timeout_s * 1000)))
        if self._authenticator in ready:
            self._authenticate()
        for topic in self._frame_topics:
            if topic.socket in ready:
                topic.read_subscription()
        for socket, (role, keyed) in self._roles.items():
            for _ in range(_AT_A_TIME if socket in ready else 0):
                if envelope := self._receive_envelope(socket, role, keyed):
                    yield envelope
                if not int(socket.get(zmq.EVENTS)) & _READABLE:
                    break

    def publish(self, topic: str, body: bytes) -> None:
        self._events.send(topic.encode(), zmq.SNDMORE)
        self._events.send(body)

    def publish_frame(self, source_id: str, message: Buffer) -> None:
        for topic in self._frame_topics:
            topic.publish(source_id, message)

    def drop_revoked_listeners(self) -> None:
        """Disconnect the frame topic's remote listeners if a key of theirs was revoked. The others reconnect."""
        if self._frames_endpoint is None:
            return
        socket = self._frame_topics[-1].socket
        if any(self._grant_of(public) is None for public in self._frame_listeners):
            self._frame_listeners.clear()
            socket.unbind(socket.get_string(zmq.LAST_ENDPOINT))
            self._frames_are_bound = False
        if not self._frames_are_bound:
            # The port is freed in the background, so this may take a second try.
            with suppress(zmq.ZMQError):
                socket.bind(self._frames_endpoint)
                self._frames_are_bound = True

    def count_dropped(self, cause: str) -> None:
        self.dropped += 1
        self._warn("dropped a message", cause=cause[:200], so_far=self.dropped)

    def may_use(self, peer: Peer) -> bool:
        """Whether a peer is still allowed in, which it is not once its key has been revoked."""
        return peer.grant is None or self._grant_of(peer.grant.public) == peer.grant

    def close(self) -> None:
        self._context.destroy()

    def _open(self, state: StateFolder, listen: Mapping[Role, str]) -> None:
        private_folder(state.sockets).chmod(0o700)
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind("inproc://zeromq.zap.01")
        self._poller.register(self._authenticator, zmq.POLLIN)
        self._events = self._context.socket(zmq.PUB)
        _bind(self._events, local_endpoint(state, "events"))
        for role in RULES:
            _bind(self._router(role, keyed=False), local_endpoint(state, role))
        _bind(self._frame_socket(), local_endpoint(state, "frames"))
        for role, endpoint in listen.items():
            socket = self._frame_socket() if role == "frames" else self._router(role, keyed=True)
            socket.curve_secretkey = self._keyring.own().secret.encode()
            socket.curve_server = True
            socket.zap_domain = role.encode()
            socket.ipv6 = "[" in endpoint
            notice_dead_links(socket)
            _bind(socket, endpoint)

    def _frame_socket(self) -> "zmq.Socket[bytes]":
        topic = FrameTopic(self._context)
        self._frame_topics.append(topic)
        self._poller.register(topic.socket, zmq.POLLIN)
        return topic.socket

    def _router(self, role: Role, keyed: bool) -> "zmq.Socket[bytes]":
        socket = self._context.socket(zmq.ROUTER)
        socket.router_mandatory = 1
        socket.rcvhwm = 8
        socket.sndhwm = RULES[role].queued_replies
        socket.maxmsgsize = RULES[role].largest_bytes + _CUT_OFF_BYTES
        self._roles[socket] = role, keyed
        self._poller.register(socket, zmq.POLLIN)
        return socket

    def _receive_envelope(self, socket: "zmq.Socket[bytes]", role: Role, keyed: bool) -> Envelope[Message] | None:
        route = socket.recv()
        part = socket.recv(copy=False)
        whole = not part.more
        while socket.rcvmore:
            socket.recv(copy=False)
        peer = Peer(socket, route, self._grant_of(str(part.get("User-Id"))) if keyed else None)
        if keyed and peer.grant is None:
            self.refused_keys += 1
            return None
        try:
            if not whole:
                raise MalformedError("a message is one part")
            if len(part) > RULES[role].largest_bytes:
                raise MalformedError(f"a message holds at most {RULES[role].largest_bytes} bytes")
            return Envelope(peer, *decode(RULES[role].decoder, part.buffer), part.buffer)
        except MalformedError as error:
            # The cause may quote the message, so it goes to the sender and not to the log.
            self.count_dropped(f"not a message of the role {role}")
            peer.send(Failure(f"not a message of the role {role}: {str(error)[:200]}", ref=_ref_of(part.buffer)))
            return None

    def _authenticate(self) -> None:
        """Answer ZeroMQ's question whether a key may connect to a role's socket."""
        version, request, role, address, _, mechanism, *keys = self._authenticator.recv_multipart()
        self._grants_read_at = 0.0
        grant = self._grant_of(z85.encode(keys[0]).decode()) if mechanism == b"CURVE" else None
        if grant and may_act_as(grant.role, role.decode()):
            if grant.role == "frames":
                self._frame_listeners.add(grant.public)
            self._authenticator.send_multipart([version, request, b"200", b"OK", grant.public.encode(), b""])
            return
        self.refused_keys += 1
        self._warn("refused a key", role=role.decode(), address=address.decode(), so_far=self.refused_keys)
        self._authenticator.send_multipart([version, request, b"400", b"unknown key", b"", b""])

    def _grant_of(self, public: str) -> Grant | None:
        if time.monotonic() - self._grants_read_at > 0.5:
            self._grants_read_at = time.monotonic()
            try:
                self._grants = {grant.public: grant for grant in self._keyring.grants()}
            except NasionError as error:
                self._grants = {}
                self._warn("cannot read the keys", cause=str(error))
        return self._grants.get(public)

    def _warn(self, event: str, **facts: object) -> None:
        """Log at most once a second, so that a peer cannot fill the log."""
        if time.monotonic() - self._warned_at > 1:
            self._warned_at = time.monotonic()
            log.warning(event, **facts)


def _bind(socket: "zmq.Socket[bytes]", endpoint: str) -> None:
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise NasionError(f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}") from error


def _ref_of(data: memoryview) -> int:
    """The `ref` of a malformed request, so that its sender can tell which one was refused."""
    try:
        return msgspec.json.decode(bytes(data[:65536]).partition(b"\0")[0], type=_Ref).ref
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return 0
