"""The part of Sparkplug B's payload that a monitor needs, declared to protobuf without generated code."""

from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessages

_FIELDS = {
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, "[Metric"), "seq": (3, "uint64")},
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
    },
    "PropertySet": {"keys": (1, "[string"), "values": (2, "[PropertyValue")},
    "PropertyValue": {"type": (1, "uint32"), "int_value": (3, "uint32")},
}  # "[" marks a repeated field
_VALUES = [name for name in _FIELDS["Metric"] if name.endswith("_value")]
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype
BOOLEAN = 11
GOOD = 192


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


def metric_value(metric: Any, datatype: int) -> object:
    """None where the metric is null, or its quality is not good."""
    properties = dict(zip(metric.properties.keys, metric.properties.values, strict=False))
    if metric.is_null or ("Quality" in properties and properties["Quality"].int_value != GOOD):
        return None
    value = next((getattr(metric, name) for name in _VALUES if metric.HasField(name)), None)
    if (bits := SIGNED_BITS.get(datatype)) and type(value) is int:
        # Signed numbers travel unsigned, and encoders disagree on the width.
        return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return value


def rebirth_request(now: float) -> bytes:
    metric = {"name": "Node Control/Rebirth", "datatype": BOOLEAN, "boolean_value": True}
    return Payload(timestamp=int(1000 * now), metrics=[metric]).SerializeToString()
