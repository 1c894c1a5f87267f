"""The part of Sparkplug B's payload that a monitor needs, declared to protobuf without generated code."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessages

from phasewatch.data.quality import is_good

_FIELDS = {
    "Payload": {
        "timestamp": (1, "uint64"),
        "metrics": (2, "[Metric"),
        "seq": (3, "uint64"),
        "uuid": (4, "string"),
        "body": (5, "bytes"),
    },
    "Metric": {
        "name": (1, "string"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "int_value": (10, "uint32"),
        "long_value": (11, "uint64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "string"),
        "template": (18, "Template"),
    },
    "Template": {"metrics": (2, "[Metric"), "is_definition": (5, "bool")},
    "PropertySet": {"keys": (1, "[string"), "values": (2, "[PropertyValue")},
    "PropertyValue": {"type": (1, "uint32"), "int_value": (3, "uint32"), "long_value": (4, "uint64")},
}  # "[" marks a repeated field
_VALUES = [name for name in _FIELDS["Metric"] if name.endswith("_value")]
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype
BOOLEAN = 11
COMPRESSED = "SPBV1.0_COMPRESSED"
MOST_INFLATED = 32 << 20  # bytes


def _payload_class() -> Any:
    file = FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for message, fields in _FIELDS.items():
        declared = file.message_type.add(name=message)
        for name, (number, written) in fields.items():
            kind = written.removeprefix("[")
            label = (
                FieldDescriptorProto.LABEL_OPTIONAL
                if kind == written
                else FieldDescriptorProto.LABEL_REPEATED
            )
            typed = (
                {"type": "TYPE_MESSAGE", "type_name": f".{kind}"}
                if kind in _FIELDS
                else {"type": f"TYPE_{kind.upper()}"}
            )
            declared.field.add(name=name, number=number, label=label, **typed)
    return GetMessages([file])["Payload"]


Payload = _payload_class()


class Member(NamedTuple):
    """A metric under its whole name. One within a template is `INSTANCE/MEMBER`."""

    name: str | None  # None for an alias that is not known
    metric: Any
    timestamp: int
    usable: bool  # neither it nor a template around it is null or of bad quality


def decode(content: bytes) -> Any:
    """A compressed payload wraps the real one, in gzip or zlib, whose headers tell them apart."""
    payload = Payload.FromString(content)
    if payload.uuid != COMPRESSED:
        return payload
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        inflated = inflater.decompress(payload.body, MOST_INFLATED)
    except zlib.error as error:
        raise DecodeError(str(error)) from None
    if not inflater.eof:
        raise DecodeError("it is cut short, or too large")
    return Payload.FromString(inflated)


def members(
    metrics: Iterable[Any], aliases: Mapping[int, str], timestamp: int, prefix: str = "", usable: bool = True
) -> Iterator[Member]:
    """Each live metric, followed by its members if it is an instance of a template."""
    for metric in metrics:
        if metric.is_historical or metric.template.is_definition:
            continue
        name = f"{prefix}{metric.name}" if metric.name else aliases.get(metric.alias)
        member = Member(name, metric, metric.timestamp or timestamp, usable and _is_usable(metric))
        yield member
        if name and metric.HasField("template"):
            yield from members(metric.template.metrics, aliases, member.timestamp, f"{name}/", member.usable)


def _is_usable(metric: Any) -> bool:
    properties = zip(metric.properties.keys, metric.properties.values, strict=False)
    codes = (value.int_value or value.long_value for key, value in properties if key == "Quality")
    return not metric.is_null and all(is_good(code, "ignition") for code in codes)


def metric_value(metric: Any, datatype: int) -> object:
    value = next((getattr(metric, name) for name in _VALUES if metric.HasField(name)), None)
    if (bits := SIGNED_BITS.get(datatype)) and type(value) is int:
        # Signed numbers travel unsigned, and encoders disagree on the width.
        return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return value


def rebirth_request(now: float) -> bytes:
    metric = {"name": "Node Control/Rebirth", "datatype": BOOLEAN, "boolean_value": True}
    return Payload(timestamp=int(1000 * now), metrics=[metric]).SerializeToString()
