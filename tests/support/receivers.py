"""A web server and an MQTT broker on loopback, for sinks to deliver to. Each can be stopped and started again."""

import datetime
import getpass
import ipaddress
import json
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from paho.mqtt import client as paho

from benchmarks.rig import until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def certificate_for_loopback(file):
    """Write a self-signed certificate and its key to one file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=receiver")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(host, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + private)
    return file


class Post(NamedTuple):
    path: str
    headers: object
    body: bytes
    status: int
    sender_port: int

    @property
    def event(self):
        return json.loads(self.body)


class WebServer:
    """Keeps every request in `posts`. `answer` gives the status for an event.

    With `keeps_connections` it speaks HTTP/1.1. Its answers then have a `body`, and promise `missing_bytes` more.
    With `hangs_up` it closes each connection all the same, without saying so.
    """

    def __init__(self, certificate=None, keeps_connections=False):
        self.keeps_connections, self.body, self.missing_bytes, self.hangs_up = keeps_connections, b"ok", 0, False
        self.port, self.posts, self.answer = free_port(), [], lambda event: 200 if keeps_connections else 204
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self._certificate, self._server = certificate, None

    @property
    def events(self):
        return [post.event for post in self.posts if post.status < 300]

    def start(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1" if owner.keeps_connections else "HTTP/1.0"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                status = owner.answer(json.loads(body))
                owner.posts.append(Post(self.path, self.headers, body, status, self.client_address[1]))
                self.send_response(status)
                self.send_header("location", "/elsewhere")
                if owner.keeps_connections:
                    self.send_header("content-length", len(owner.body) + owner.missing_bytes)
                    self.close_connection = owner.hangs_up
                self.end_headers()
                if owner.keeps_connections:
                    self.wfile.write(owner.body)

            def handle(self):
                # A sink that has no use for the rest of an answer closes the connection.
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None


class Broker:
    """Mosquitto, with an open port for the test's subscriber and one with TLS and a password for the sink."""

    def __init__(self, folder, password):
        self._open_port, port = free_port(), free_port()
        self.url, self.certificate = f"mqtts://127.0.0.1:{port}", certificate_for_loopback(folder / "broker.pem")
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "passwords", "nasion", password], check=True)
        self._settings = folder / "mosquitto.conf"
        self._settings.write_text(
            f"per_listener_settings true\nuser {getpass.getuser()}\nlog_dest none\nset_tcp_nodelay true\n"
            f"persistence true\npersistence_location {folder}/\nmax_queued_messages 0\n"
            f"listener {port} 127.0.0.1\ncertfile {self.certificate}\nkeyfile {self.certificate}\n"
            f"password_file {folder / 'passwords'}\nlistener {self._open_port} 127.0.0.1\nallow_anonymous true\n"
        )
        self._process, self._subscribers = None, []

    def start(self):
        self._process = subprocess.Popen([shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", self._settings])

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self._open_port)) == 0

        until(listens, 30)
        return self

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def close(self):
        for client in self._subscribers:
            client.disconnect()
            client.loop_stop()
        self.stop()

    def subscribe(self):
        """A list that fills with every message. The broker holds them while this subscriber is away."""
        heard, subscribed = [], threading.Event()
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, f"test-{len(self._subscribers)}", clean_session=False)
        client.on_message = lambda _client, _data, message: heard.append(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self._open_port)
        client.subscribe("#", qos=1)
        client.loop_start()
        self._subscribers.append(client)
        assert subscribed.wait(30)
        return heard
