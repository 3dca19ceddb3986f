"""Each role's key works at its own TCP port, and at no other."""

import socket
from contextlib import ExitStack

import msgspec
import pytest
import zmq

from benchmarks.rig import laser_scan, results_of, until
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError, read_reply
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.jobs import Analysis
from nasion.daemon.protocol.maintenance import Restore
from nasion.daemon.protocol.requests import Enroll, GetRangeImage, ListPeople, Rename, Status, Tap
from nasion.daemon.protocol.wire import encode
from nasion.daemon.storage.keys import KeyFile, Keyring
from nasion.daemon.storage.state_folder import StateFolder
from nasion.drivers.capture import Capture
from nasion.pipeline.errors import NasionError
from tests.support.commands import nasion

ROLES = "source", "worker", "subscriber", "operator"


def free_endpoints():
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in ROLES]
    return {role: f"tcp://127.0.0.1:{port}" for role, port in zip(ROLES, ports, strict=True)}


def test_roles(start, tmp_path):
    listen = free_endpoints()
    station = start(people=[1], listen=listen)
    own = "--state", station.state
    assert "[listen]" in nasion("keys", "add", "source", "camera", *own, status=2).stderr
    StateFolder(station.state).settings.write_text(f'[listen]\nsource = "{listen["source"]}"')
    nasion("keys", "add", "source", "camera", "--out", tmp_path / "source", *own)
    assert (tmp_path / "source").stat().st_mode & 0o077 == 0
    for role in ROLES[1:]:
        Keyring(StateFolder(station.state)).grant(f"{role}-pc", role, [], listen[role], tmp_path / role)
    at = {role: Address(key_file=tmp_path / role) for role in ROLES}
    assert "operator-pc" in nasion("keys", "list", *own).stdout

    with Sender(at["source"], "camera") as camera, Sender(at["source"], "door") as impostor:
        for sender in camera, impostor:
            sender.send(Capture(laser_scan(1, take=1)))
        assert camera.flush(120) and "may send only as camera" in until(lambda: impostor.refusal)
    with at["source"].dealer("source") as link:
        link.send(encode(Analysis(1)))
        assert "role source" in read_reply(link.recv())[0].error

    with Client(at["subscriber"], "subscriber") as subscriber, Client(at["operator"]) as operator:
        (result,) = results_of(subscriber)
        assert (result.source_id, result.faces[0].identity.person) == ("camera", "sim-01")
        for request in GetRangeImage(result.seq), Tap(), Enroll("x", result.seq), ListPeople():
            with pytest.raises(NasionError, match="role subscriber"):
                subscriber.ask(request)
        assert operator.scene(result.seq).depth_mm.any()
        operator.ask(Rename(result.person_id, "sim-1", by="the clerk"))
        assert subscriber.read(result.seq).events[0].by == "the clerk (key operator-pc)"
        with pytest.raises(NasionError, match="own host"):
            operator.ask(Restore("restoring-x"))

        nasion("keys", "revoke", "subscriber-pc", *own)

        def shut_out():
            try:
                subscriber.ask(Status(), timeout_s=0.3)
            except UnreachableError:
                return station.client.status().refused_keys

        until(shut_out)

    # A known key at another role's port, and no key at all.
    refused = station.client.status().refused_keys
    borrowed = msgspec.structs.replace(KeyFile.read(tmp_path / "source"), role="operator", endpoint=listen["operator"])
    (tmp_path / "borrowed").write_bytes(msgspec.json.encode(borrowed))
    with (
        Address(key_file=tmp_path / "borrowed").dealer("operator") as wrong,
        zmq.Context.instance().socket(zmq.DEALER) as plain,
    ):
        plain.linger = 0
        plain.connect(listen["operator"])
        plain.send(encode(Status()))
        until(lambda: station.client.status().refused_keys > refused)
        assert not wrong.poll(200, zmq.POLLIN | zmq.POLLOUT) and not plain.poll(0)


def test_a_file_that_is_no_key_or_of_another_role_is_refused(tmp_path):
    Keyring(StateFolder(tmp_path)).grant("pc", "subscriber", [], "tcp://127.0.0.1:1", tmp_path / "pc.key")
    (tmp_path / "other.key").write_text("{}")
    for name, cause in ("pc.key", "operator is needed"), ("other.key", "not a key"), ("none.key", "No such file"):
        with pytest.raises(NasionError, match=cause):
            Client(Address(key_file=tmp_path / name))
