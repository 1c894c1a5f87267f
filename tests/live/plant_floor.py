"""Stand-ins for a plant, all on loopback: certificates, an MQTT broker and a receiver of webhooks."""

import datetime
import getpass
import ipaddress
import json
import os
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from live.serving import eventually, free_port, listening
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

TAGS = ("aeration", "agitator_power")  # of the quick model
PERIOD = 0.1
PASSWORD = "the broker's password"


def stored_readings(db, batch):
    """What was stored of a batch, each run of equal samples once."""
    query = f"SELECT readings FROM samples JOIN batches ON id = batch_id WHERE batch = '{batch}'"
    rows = [json.loads(readings) for (readings,) in db.rows(f"{query} ORDER BY position")]
    return [row for before, row in zip([None, *rows], rows, strict=False) if row != before]


def certificate(folder, name):
    """Write NAME.pem, self-signed for 127.0.0.1 and urn:NAME, and NAME-key.pem."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    names = [x509.UniformResourceIdentifier(f"urn:{name}"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName(names), False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / f"{name}.pem").write_bytes(signed.public_bytes(pem))
    (folder / f"{name}-key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))


class Mosquitto:
    """A broker that wants TLS and a password, and keeps its sessions over a restart."""

    def __init__(self, folder):
        self.program = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        if not self.program or not shutil.which("mosquitto_passwd"):
            pytest.skip("mosquitto is not installed")
        self.folder, self.port = folder, free_port()
        certificate(folder, "broker")
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "passwords", "plant", PASSWORD], check=True)
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npassword_file passwords\npersistence true\nlog_dest none\n"
            f"listener {self.port} 127.0.0.1\ncertfile broker.pem\nkeyfile broker-key.pem\n"
        )
        self.section = (
            f'[mqtt.site]\nhost = "127.0.0.1"\nport = {self.port}\nca_certificate = "broker.pem"\n'
            'username = "plant"\npassword_env = "BROKER_PASSWORD"\n'
        )

    def configure(self, line):
        self.stop()
        settings = self.folder / "mosquitto.conf"
        settings.write_text(f"{settings.read_text()}{line}\n")
        self.start()

    def start(self):
        self.process = subprocess.Popen([self.program, "-c", "mosquitto.conf"], cwd=self.folder)
        eventually(lambda: listening(self.port))

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    @contextmanager
    def client(self, listen="nothing"):
        """Yield a client with `tell(topic, payload)`, and what it `heard` on the topic `listen`."""

        def tell(topic, payload, qos=1):
            text = payload if isinstance(payload, bytes) else json.dumps(payload)
            client.publish(topic, text, qos).wait_for_publish(30)

        client, ready = Client(CallbackAPIVersion.VERSION2), threading.Event()
        client.tls_set(str(self.folder / "broker.pem"))
        client.username_pw_set("plant", PASSWORD)
        client.tell, client.heard = tell, []
        client.on_connect = lambda *_: client.subscribe(listen, 1)
        client.on_subscribe = lambda *_: ready.set()
        client.on_message = lambda _client, _userdata, message: client.heard.append(message)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            assert ready.wait(30)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()


@contextmanager
def webhook_receiver():
    """Yield a server that answers `status(notice)`, and keeps (status, headers, notice) in `calls`.

    It serves as a proxy too, and `paths` shows which it was taken for.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.status(notice)
            server.paths.append(self.path)
            server.calls.append((status, self.headers, notice))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.calls, server.paths = lambda _: 200, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def strict_gateway(broker, hang_up):
    """Yield a port without TLS that leads to the broker, for MQTT 3.1.1 alone and 8 topics a request.

    It refuses MQTT 5 as the standard says, or with `hang_up` as some brokers do.
    """
    trust = ssl.create_default_context(cafile=broker.folder / "broker.pem")

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            sent = self.request.recv(65536)
            if b"MQTT\x05" in sent:
                return None if hang_up else self.request.sendall(bytes([0x20, 2, 0, 1]))
            plain = socket.create_connection(("127.0.0.1", broker.port))
            with suppress(OSError), trust.wrap_socket(plain, server_hostname="127.0.0.1") as upstream:
                upstream.sendall(sent)
                upstream.setblocking(False)
                while True:
                    if self.request in select.select([self.request, upstream], [], [])[0]:
                        if not (sent := self.request.recv(65536)) or (
                            sent[0] == 0x82 and sent.count(b"site/") > 8
                        ):
                            return None
                        upstream.sendall(sent)
                    with suppress(ssl.SSLWantReadError):
                        if not (answer := upstream.recv(65536)):
                            return None
                        self.request.sendall(answer)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
