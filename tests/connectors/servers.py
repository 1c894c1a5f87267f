"""Systems with a history, on loopback. Each serves a `log`: by tag, a list of (seconds, value or None)."""

import base64
import json
import shutil
import sqlite3
import ssl
import subprocess
import threading
from bisect import bisect_left, bisect_right
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from anyio.from_thread import start_blocking_portal
from asyncua import Server, ua
from live.plant_floor import certificate
from live.serving import eventually, free_port, listening

PASSWORD = "hush-hush"


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def rows_of(log):
    """Time, tag, value and an OPC DA quality."""
    rows = [(time, tag, value) for tag, readings in log.items() for time, value in readings]
    return [
        (time, tag, value, 24 if value is None else 192)
        for time, tag, value in sorted(rows, key=lambda row: row[0])
    ]


def write_sqlite(path, script="", **tables):
    with closing(sqlite3.connect(path, timeout=30)) as sql, sql:
        sql.executescript(script)
        for name, rows in tables.items():
            sql.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", rows)
    return f"sqlite:///{path}"


class Plc:
    """asyncua's server. It gives continuation points past `page` values, but none at a client's limit."""

    def __init__(self, portal, log, page):
        self.url, self._portal = f"opc.tcp://127.0.0.1:{free_port()}", portal
        self.section = f'[opcua.site]\nurl = "{self.url}"\nsecurity = "none"\n'
        self.server = Server()
        self.storage = self.server.iserver.history_manager.storage
        self.storage.max_history_data_response_size = page
        self.do(self._start(log))

    def do(self, work):
        return self._portal.call(lambda: work)

    async def add(self, log):
        for tag, readings in log.items():
            example = "" if tag.endswith(("Lot", "Id")) else 0.0
            node = await self.server.nodes.objects.add_variable_with_id(
                ua.NodeId(tag, 2), ua.QualifiedName(tag, 2), ua.Variant.from_python(example)
            )
            if readings:
                await node.set_attr_bit(ua.AttributeIds.AccessLevel, ua.AccessLevel.HistoryRead)
                await self.storage.new_historized_node(node.nodeid, None)
            for time, value in readings:
                await self.record(tag, time, value)

    async def record(self, tag, time, value):
        await self.storage.save_node_value(ua.NodeId(tag, 2), await self.show(tag, time, value))

    async def show(self, tag, time, value):
        status = ua.StatusCodes.BadSensorFailure if value is None else ua.StatusCodes.Good
        reading = ua.DataValue(ua.Variant.from_python(value), ua.StatusCode(status), moment(time))
        await self.server.write_attribute_value(ua.NodeId(tag, 2), reading)
        return reading

    async def _start(self, log):
        await self.server.init()
        self.server.set_endpoint(self.url)
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        await self.server.register_namespace("urn:plant")
        await self.add(log)
        await self.server.start()


@contextmanager
def asyncua_server(log, page=10_000):
    with start_blocking_portal() as portal:
        plc = Plc(portal, log, page)
        try:
            yield plc
        finally:
            plc.do(plc.server.stop())


@contextmanager
def node_opcua_server(log, folder):
    """Yield its section of plant.toml."""
    home, port = Path(__file__).parent / "node", free_port()
    if not (shutil.which("node") and (home / "node_modules").is_dir()):
        pytest.skip(f"node-opcua is not installed: run `npm install` in {home}")
    (folder / "log.json").write_text(json.dumps(log))
    command = ["node", home / "server.js", folder / "log.json", str(port), folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: listening(port) or process.poll() is not None, 120)
            yield f'[opcua.site]\nurl = "opc.tcp://127.0.0.1:{port}"\nsecurity = "none"\n'
        finally:
            process.kill()


class PiStandIn:
    """PI Web API as its reference describes it. No real server has been compared with it.

    A value may also be a dict of an item's own fields. `frames` are (name, start, end or None, template).
    Each of `mishaps` meets one request for recorded values: a status, or a function of the reply's body.
    """

    def __init__(self, log):
        self.log, self.frames, self.mishaps, self.requests, self.units = log, [], [], [], {}

    def answer(self, route, query):
        self.requests.append(route)
        one = {name: values[0] for name, values in query.items()}
        if int(one.get("maxCount", 0)) > 150_000:
            return 400, {"Errors": ["Parameter 'maxCount' is greater than the maximum allowed (150000)."]}
        if route in ("points", "attributes", "elements"):
            return self._by_path(route, one["path"])
        if route == "elements/R1/eventframes":
            return 200, {"Items": self._frames(one)}
        streams = [
            (web_id, self.log[base64.b16decode(web_id).decode()]) for web_id in reversed(query["webId"])
        ]
        if route == "streamsets/recordedattime":
            assert one["retrievalMode"] == "Before"
            return 200, {"Items": [{"WebId": each, "Value": self._before(log, one)} for each, log in streams]}
        body = {"Items": [{"WebId": each, "Items": self._recorded(log, one)} for each, log in streams]}
        mishap = self.mishaps.pop(0) if self.mishaps else None
        return (
            (mishap, {"Errors": ["Not now."]})
            if isinstance(mishap, int)
            else (200, mishap(body) if mishap else body)
        )

    def _by_path(self, route, path):
        start = {
            "points": "\\\\ARCHIVE\\",
            "attributes": "\\\\AF\\Plant\\R1|",
            "elements": "\\\\AF\\Plant\\",
        }[route]
        name = path.removeprefix(start)
        if not path.startswith(start) or name not in (["R1"] if route == "elements" else self.log):
            return 404, {"Errors": [f"Not found: '{path}'."]}
        web_id = name if route == "elements" else base64.b16encode(name.encode()).decode()
        return 200, {"WebId": web_id, "Name": name, "EngineeringUnits": self.units.get(name, "")}

    def _frames(self, query):
        start, end, first = _seconds(query["startTime"]), _seconds(query["endTime"]), int(query["startIndex"])
        found = [
            {
                "WebId": f"F{n}",
                "Name": name,
                "StartTime": _text(since),
                "EndTime": _text(until) if until else "9999-12-31T23:59:59Z",
            }
            for n, (name, since, until, template) in enumerate(
                sorted(self.frames, key=lambda frame: frame[1])
            )
            if since <= end and (until or end) >= start and query.get("templateName", template) == template
        ]
        return found[first : first + int(query.get("maxCount", 1000))]

    def _before(self, log, query):
        at = _seconds(query["time"])
        place = bisect_left(log, at, key=lambda reading: reading[0])
        return pi_item(*log[place - 1]) if place else pi_item(at, None)

    def _recorded(self, log, query):
        first = bisect_left(log, _seconds(query["startTime"]), key=lambda reading: round(reading[0], 6))
        last = bisect_right(log, _seconds(query["endTime"]), key=lambda reading: round(reading[0], 6))
        return [
            pi_item(*reading) for reading in log[first : min(last, first + int(query.get("maxCount", 1000)))]
        ]


def pi_item(time, value):
    item = {"Timestamp": _text(time), "Value": value, "Good": True, "Questionable": False}
    if value is None:
        return item | {"Value": {"Name": "I/O Timeout", "Value": 246, "IsSystem": True}, "Good": False}
    return item | value if isinstance(value, dict) else item


def _text(seconds):
    return f"{moment(seconds):%Y-%m-%dT%H:%M:%S.%f}0".rstrip("0").rstrip(".") + "Z"


def _seconds(text):
    """The server's own zone is five hours off."""
    return datetime.fromisoformat(text if text.endswith("Z") else f"{text}-05:00").timestamp()


@contextmanager
def pi_server(log, folder):
    """With TLS and a password, which it takes from PI_PASSWORD."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self):
            url, known = urlsplit(self.path), base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
            if not url.path.startswith("/piwebapi/"):
                status, body = 404, "<html>Not Found</html>"
            elif self.headers["Authorization"] not in (f"Basic {known}", f"Bearer {PASSWORD}"):
                status, body = 401, {"Message": "Authorization has been denied for this request."}
            else:
                status, body = pi.answer(url.path.removeprefix("/piwebapi/"), parse_qs(url.query))
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    pi, tls = PiStandIn(log), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate(folder, "pi")
    tls.load_cert_chain(folder / "pi.pem", folder / "pi-key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PI_PASSWORD", PASSWORD)
        server.socket, server.block_on_close = tls.wrap_socket(server.socket, server_side=True), False
        pi.section = (
            f'[pi.site]\nurl = "https://127.0.0.1:{server.server_port}/piwebapi"\nserver = "ARCHIVE"\n'
            f"ca_certificate = '{folder / 'pi.pem'}'\nusername = 'reader'\npassword_env = 'PI_PASSWORD'\n"
        )
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield pi
        finally:
            server.shutdown()
