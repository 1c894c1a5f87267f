"""Against a real asyncua server."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest
from anyio.from_thread import start_blocking_portal
from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.internal_session import InternalSession
from live.plant_floor import PERIOD, TAGS, certificate, stored_readings
from live.serving import eventually, free_port, one_database

from phasewatch.live.sources import opcua_session

PASSWORD = "the server's password"


class Plc:
    """Takes only encrypted sessions with a password. Its values outlast a restart."""

    def __init__(self, folder, portal):
        self.folder, self.url = folder, f"opc.tcp://127.0.0.1:{free_port()}"
        self.portal = portal
        self.server = Server(user_manager=self)
        self.do(self._prepare())

    def do(self, work):
        return self.portal.call(lambda: work)

    def get_user(self, _server, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == ("monitor", PASSWORD) else None

    def set(self, name, value, status=ua.StatusCodes.Good):
        reading = ua.DataValue(ua.Variant.from_python(value), ua.StatusCode(status), datetime.now(UTC))
        self.do(self.server.write_attribute_value(ua.NodeId(name, 2), reading))

    async def _prepare(self):
        server = self.server
        await server.init()
        server.set_endpoint(self.url)
        await server.set_application_uri("urn:server")
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        await server.load_certificate(self.folder / "server.pem")
        await server.load_private_key(self.folder / "server-key.pem")
        await server.register_namespace("urn:plant")
        for name, value in {"air": 8.6, "power": 30.0, "batch": ""}.items():
            await server.nodes.objects.add_variable_with_id(
                ua.NodeId(name, 2), ua.QualifiedName(name, 2), ua.Variant.from_python(value)
            )


@pytest.fixture(scope="module")
def plc(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plc")
    for name in ("server", "client"):
        certificate(folder, name)
    with start_blocking_portal() as portal:
        plc = Plc(folder, portal)
        plc.do(plc.server.start())
        yield plc
        plc.do(plc.server.stop())


def config(plc, model, name="R1", trusted="server", password="PLC_PASSWORD", batch="ns=2;s=batch"):
    return f"""
        [opcua.{name}]
        url = "{plc.url}"
        certificate = '{plc.folder / "client.pem"}'
        private_key = '{plc.folder / "client-key.pem"}'
        server_certificate = '{plc.folder / f"{trusted}.pem"}'
        username = "monitor"
        password_env = "{password}"
        [units.{name}]
        model = '{model}'
        source = "opcua.{name}"
        batch_tag = "{batch}"
        silent_after = 1
        tags = {{{TAGS[0]} = "ns=2;s=air", {TAGS[1]} = "nsu=urn:plant;s=power"}}
    """


@one_database
def test_a_batch_is_followed_through_bad_quality_and_a_restart(serve, plc, quick_model_file, db, monkeypatch):
    def stored_until(*last):
        eventually(lambda: stored_readings(db, "B7")[-1:] == [list(last)])

    monkeypatch.setenv("PLC_PASSWORD", PASSWORD)
    client = serve(config(plc, quick_model_file))
    eventually(lambda: client.entry("R1")["condition"] == "idle")
    assert client.offer("B7", [], "R1").status_code == 409
    plc.set("batch", "B7")
    stored_until(8.6, 30)
    plc.set("air", 8.61, ua.StatusCodes.GoodLocalOverride)
    plc.set("power", 31.0, ua.StatusCodes.UncertainSensorNotAccurate)
    stored_until(8.61, None)
    times = [datetime.fromisoformat(each["time"]).timestamp() for each in client.verdicts("B7", "R1")]
    steps = [(time - times[0]) / PERIOD for time in times]  # a stalled machine may leave some out
    assert steps == pytest.approx([round(step) for step in steps], abs=1e-4)
    assert min(np.diff(steps)) == pytest.approx(1, abs=1e-4)

    plc.do(plc.server.stop())
    stored_until(None, None)
    lost = "No connection to the OPC UA server R1."
    eventually(lambda: [alarm["message"] for alarm in client.alarms("silence")] == [lost])
    plc.set("power", 30.1)
    plc.do(plc.server.start())
    stored_until(8.61, 30.1)
    eventually(lambda: client.alarms("silence", "returned"))
    plc.set("batch", "")
    eventually(lambda: client.read("/api/batches")[0]["ended"])
    assert [(each["batch"], each["ended_by"]) for each in client.read("/api/batches")] == [("B7", "tag")]


@one_database
def test_a_wrong_certificate_password_or_node_is_named(serve, plc, quick_model_file, monkeypatch, caplog):
    monkeypatch.setenv("PLC_PASSWORD", PASSWORD)
    monkeypatch.setenv("WRONG", "hush")
    mistakes = {
        "impostor": {"trusted": "client"},
        "denied": {"password": "WRONG"},
        "typo": {"batch": "ns=2;s=bacth"},
        "elsewhere": {"batch": "nsu=urn:other;s=batch"},
    }
    client = serve("".join(config(plc, quick_model_file, name, **wrong) for name, wrong in mistakes.items()))
    eventually(lambda: all(f"opcua.{name}: no connection" in caplog.text for name in ("impostor", "denied")))
    eventually(lambda: len(client.alarms("silence")) == 4 and len(client.read("/api/rejects")) > 1)
    assert client.entry("elsewhere")["silence"].endswith("s=batch: it has no such namespace.")
    assert (
        client.entry("typo")["silence"]
        == "The OPC UA server refuses the node ns=2;s=bacth: BadNodeIdUnknown."
    )
    assert client.entry("impostor")["silence"] == "No connection to the OPC UA server impostor."
    assert "BadUserAccessDenied" in caplog.text
    assert "hush" not in caplog.text


@pytest.fixture
def running(plc, monkeypatch):
    monkeypatch.setenv("PLC_PASSWORD", PASSWORD)
    for name, value in {"air": 8.6, "power": 30.0, "batch": "B8"}.items():
        plc.set(name, value)
    yield
    plc.set("batch", "")


@one_database
def test_nothing_is_judged_on_the_values_of_a_subscription_that_the_server_deleted(
    serve, plc, running, db, quick_model_file, monkeypatch
):
    monkeypatch.setattr(opcua_session, "TIMEOUT", 2)
    client, subscriptions = serve(config(plc, quick_model_file)), plc.server.iserver.subscription_service
    eventually(lambda: stored_readings(db, "B8")[-1:] == [[8.6, 30]])
    for number, own in list(subscriptions.subscriptions.items()):
        plc.do(subscriptions.delete_subscriptions([number], own.session_id))
    deleted = time.time()
    plc.set("air", 8.7)
    eventually(lambda: stored_readings(db, "B8")[-1:] == [[8.7, 30]])
    ((stale,),) = db.rows("SELECT max(position) FROM samples WHERE readings LIKE '[8.6,%'")
    assert (stale < deleted + 0.5, None in [each["score"] for each in client.verdicts("B8", "R1")]) == (
        True,
        True,
    )


@one_database
def test_a_node_is_tried_again_until_a_download_brings_it(
    serve, plc, running, db, quick_model_file, monkeypatch
):
    def download(value):
        plc.do(
            plc.server.nodes.objects.add_variable_with_id(
                ua.NodeId("new", 2), ua.QualifiedName("new", 2), ua.Variant.from_python(value)
            )
        )
        eventually(lambda: stored_readings(db, "B8")[-1:] == [[value, 30]])
        plc.do(plc.server.delete_nodes([plc.server.get_node(ua.NodeId("new", 2))]))
        eventually(lambda: stored_readings(db, "B8")[-1:] == [[None, 30]])

    monkeypatch.setattr(opcua_session, "RETRY_EVERY", 0.1)
    client = serve(config(plc, quick_model_file).replace("s=air", "s=new"))
    assert "refuses the node ns=2;s=new: BadNodeIdUnknown" in eventually(client.rejects)[0]
    download(8.5)
    download(8.4)


@pytest.mark.parametrize("stated", [0, 2], ids=["unstated", "stated"])
@one_database
def test_the_servers_limits_are_kept(serve, plc, running, db, quick_model_file, monkeypatch, stated):
    async def two_at_most(session, parameters):
        sizes.append(size := len(parameters.ItemsToCreate))
        if size > 2:
            raise ServiceError(ua.StatusCodes.BadTooManyOperations)
        held[parameters.SubscriptionId] = held.get(parameters.SubscriptionId, 0) + size
        if held[parameters.SubscriptionId] > 2:
            return [
                ua.MonitoredItemCreateResult(ua.StatusCode(ua.StatusCodes.BadTooManyMonitoredItems))
            ] * size
        return await create(session, parameters)

    sizes, held, create = [], {}, InternalSession.create_monitored_items
    monkeypatch.setattr(InternalSession, "create_monitored_items", two_at_most)
    plc.do(plc.server.get_node(opcua_session.LIMIT).write_value(stated, ua.VariantType.UInt32))
    client = serve(config(plc, quick_model_file))
    eventually(lambda: stored_readings(db, "B8")[-1:] == [[8.6, 30]])
    assert (max(sizes), len(held), client.rejects()) == (stated or 3, 2, [])
