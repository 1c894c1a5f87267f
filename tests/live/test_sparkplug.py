import gzip
import math
import time
import zlib
from types import SimpleNamespace

import pytest
from google.protobuf.message import DecodeError
from live.plant_floor import stored_readings
from live.serving import eventually, one_database

from phasewatch.live.domain.silence import Liveness
from phasewatch.live.sources import sparkplug_node, sparkplug_payload
from phasewatch.live.sources.sparkplug_payload import Payload, decode, members, metric_value

INT16, INT64, UINT32, DOUBLE, STRING = 2, 4, 7, 10, 12
SESSION = {"name": "bdSeq", "datatype": INT64, "long_value": 3}


def test_the_wire_format_is_that_of_the_specification():
    """Encoded by hand: timestamp 1, seq 5, and a double of 1.5 by alias 7 with Quality 500."""
    quality = "0a07" + b"Quality".hex() + "1205" + "0803" + "18f403"
    metric = "1007" + "4a10" + quality + "69" + "000000000000f83f"
    payload = Payload.FromString(bytes.fromhex("0801" + "121d" + metric + "1805"))
    (read,) = payload.metrics
    assert (payload.timestamp, payload.seq, read.alias, read.double_value) == (1, 5, 7, 1.5)
    for code, usable in {500: False, 0: False, 192: True, 200: True, 203: True, 2**31 + 516: False}.items():
        read.properties.values[0].int_value = code
        assert [member.usable for member in members([read], {}, 0)] == [usable]


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_a_compressed_payload_is_opened_unless_it_is_cut_or_huge(compress, monkeypatch):
    def wrapped(body):
        return Payload(uuid="SPBV1.0_COMPRESSED", body=body).SerializeToString()

    inner = Payload(seq=5, metrics=[SESSION] * 50)
    body = compress(inner.SerializeToString())
    assert decode(wrapped(body)) == inner
    for flawed in (body[:-9], b"plain"):
        with pytest.raises(DecodeError):
            decode(wrapped(flawed))
    monkeypatch.setattr(sparkplug_payload, "MOST_INFLATED", 100)
    with pytest.raises(DecodeError, match="too large"):
        decode(wrapped(body))


@pytest.mark.parametrize(
    ("datatype", "fields", "value"),
    [
        (INT16, {"int_value": 65531}, -5),
        (INT16, {"int_value": 4294967291}, -5),
        (INT16, {"int_value": 32767}, 32767),
        (INT64, {"long_value": 2**64 - 5}, -5),
        (UINT32, {"long_value": 4294967291}, 4294967291),
        (11, {"boolean_value": False}, False),
        (DOUBLE, {}, None),
    ],
)
def test_values_are_read_from_whichever_field_is_set(datatype, fields, value):
    assert metric_value(Payload(metrics=[fields]).metrics[0], datatype) == value


class Listener:
    """In a sampler's place."""

    def __init__(self):
        self.value, self.confirmed, self.reports, config = None, math.inf, [], SimpleNamespace(batch_tag=None)
        self.inlet = SimpleNamespace(
            addresses={"air"}, config=config, liveness=Liveness(), report=self.reports.append
        )

    def put(self, address, value, stamp):
        self.value = value

    def lose(self, trouble):
        self.value, self.inlet.liveness.trouble = None, trouble


@pytest.fixture
def node(monkeypatch):
    """A node that is born with the device R1, and whose next seq is 255."""
    monkeypatch.setattr(sparkplug_node, "REORDER_TIMEOUT", -1)
    monkeypatch.setattr(sparkplug_node, "DOUBT", -1)
    node = sparkplug_node.EdgeNode()
    node.samplers["R1"].append(Listener())
    node.listener = node.samplers["R1"][0]
    node.data = lambda seq, **fields: node.receive(
        "DDATA", "R1", Payload(seq=seq, metrics=[{"alias": 0} | fields])
    )
    node.receive("NBIRTH", "", Payload(seq=253, metrics=[SESSION]))
    node.receive(
        "DBIRTH",
        "R1",
        Payload(seq=254, metrics=[{"name": "air", "alias": 0, "datatype": INT16, "int_value": 1}]),
    )
    return node


def test_seq_wraps_and_may_be_reordered_but_a_gap_drops_what_is_held(node):
    for seq in (255, 1, 0, 2, 2):
        node.data(seq, int_value=65531)
    node.data(3, int_value=9, is_historical=True)
    node.check()
    assert (node.listener.value, node.needs_birth) == (-5, False)
    node.data(5, int_value=2)
    node.check()
    assert (node.listener.value, node.needs_birth) == (None, True)
    assert "steady tags are unknown until a rebirth" in node.listener.inlet.liveness.trouble
    node.data(6, int_value=3)
    assert (node.listener.value, node.listener.inlet.liveness.trouble) == (3, None)


def test_templates_are_read_by_their_members_and_a_tag_that_the_birth_lacks_is_reported(node):
    def tank(**air):
        return {"metrics": [{"name": "inlet", "template": {"metrics": [{"name": "air"} | air]}}]}

    node.listener.inlet.addresses = {"tank/inlet/air", "Tank/inlet/air"}
    definition = {"name": "Tank", "template": tank(datatype=INT16) | {"is_definition": True}}
    instance = {"name": "tank", "alias": 0, "template": tank(datatype=INT16, int_value=65531)}
    node.receive("DBIRTH", "R1", Payload(seq=255, metrics=[definition, instance]))
    assert (node.listener.value, node.listener.reports) == (
        -5,
        ["The Sparkplug birth has no metric Tank/inlet/air."],
    )
    node.data(0, template=tank(int_value=65530))
    assert (node.listener.value, node.needs_birth) == (-6, False)
    node.data(1, is_null=True)
    assert node.listener.value is None


def test_an_unknown_alias_calls_for_a_birth(node):
    node.data(255, alias=8, int_value=2)
    assert (node.listener.value, node.needs_birth) == (1, True)


@pytest.mark.parametrize("session", [2, 4], ids=["a late will", "a miscounted stop"])
def test_after_another_sessions_death_nothing_is_judged_until_the_node_speaks(node, session):
    listener, death = node.listener, Payload(metrics=[SESSION | {"long_value": session}])
    node.receive("NDEATH", "", death)
    assert (listener.value, listener.confirmed <= time.time(), node.wants_birth) == (1, True, True)
    node.receive("NDATA", "", Payload(seq=255))
    assert (listener.value, listener.confirmed, node.wants_birth) == (1, math.inf, False)
    node.receive("NDEATH", "", death)
    node.check()
    assert (listener.value, listener.inlet.liveness.trouble) == (None, sparkplug_node.QUIET)
    node.receive("NDATA", "", Payload(seq=0))
    assert (listener.value, listener.inlet.liveness.trouble) == (1, None)


def test_the_death_of_this_session_is_final(node):
    node.receive("NDEATH", "", Payload(metrics=[SESSION]))
    node.data(255, int_value=2)
    assert (node.listener.value, node.listener.inlet.liveness.trouble) == (
        None,
        "The Sparkplug node is offline.",
    )


def test_a_device_may_die_alone(node):
    node.receive("DDEATH", "R2", Payload(seq=255))
    assert node.listener.value == 1
    node.receive("DDEATH", "R1", Payload(seq=0))
    assert (node.listener.value, node.listener.inlet.liveness.trouble) == (
        None,
        "The Sparkplug device is offline.",
    )


@one_database
def test_a_batch_through_a_real_broker_with_rebirth_only_where_allowed(broker, serve, db, quick_model_file):
    def tell(topic, seq, *metrics):
        payload = Payload(timestamp=int(1000 * time.time()), seq=seq, metrics=metrics)
        edge.tell(f"spBv1.0/site/{topic}", payload.SerializeToString(), qos=0)

    def stored_until(*last):
        eventually(lambda: stored_readings(db, "B9")[-1:] == [list(last)])

    unit = f"model = '{quick_model_file}'\nformat = 'sparkplug'\nbatch_tag = 'ID'\nsilent_after = 0.5\n"
    with broker.client("spBv1.0/+/NCMD/#") as edge:
        client = serve(
            f"{broker.section}rebirth = true\n{broker.section.replace('site', 'passive')}"
            f"[units.R1]\nsource = 'mqtt.site'\ntopic = 'site/edge/R1'\n{unit}"
            f"[units.R2]\nsource = 'mqtt.passive'\ntopic = 'site/untouched'\n{unit}"
        )
        (request,) = Payload.FromString(eventually(lambda: edge.heard)[0].payload).metrics
        assert (request.name, request.boolean_value) == ("Node Control/Rebirth", True)
        tell("NBIRTH/edge", 0, SESSION)
        tell(
            "DBIRTH/edge/R1",
            1,
            {"name": "ID", "alias": 1, "datatype": STRING, "string_value": "B9"},
            {"name": "aeration", "alias": 2, "datatype": DOUBLE, "double_value": 8.6},
            {"name": "agitator_power", "alias": 3, "datatype": INT16, "int_value": 30},
        )
        stored_until(8.6, 30)
        edge.tell("spBv1.0/site/DDATA/edge/R1", b"\xff\xff")
        tell("DDATA/edge/R1", 2, {"alias": 2, "double_value": 8.61})
        stored_until(8.61, 30)
        tell("NDEATH/edge", None, SESSION)
        stored_until(None, None)
        eventually(
            lambda: "The Sparkplug node is offline." in [each["message"] for each in client.alarms("silence")]
        )
        assert "not a Sparkplug B payload" in client.read("/api/rejects")[0]["reason"]
        assert {message.topic for message in edge.heard} == {"spBv1.0/site/NCMD/edge"}
