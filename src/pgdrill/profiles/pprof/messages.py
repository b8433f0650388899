"""The fields of profile.proto that pgdrill reads or writes. The library passes over all others."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

WRITER_COMMENT = "Written by pgdrill."
OFF_CPU = "off_cpu"  # the sample type of time spent asleep

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"int64": _Field.TYPE_INT64, "uint64": _Field.TYPE_UINT64, "bool": _Field.TYPE_BOOL}
# The strings are declared as bytes, which are encoded alike, because symbols need not be UTF-8.
_SCALARS["bytes"] = _Field.TYPE_BYTES

# Each field has a number, a name and a type, which is in a list if the field is repeated. A field that stands for a
# text is an index into string_table.
_MESSAGES: dict[str, list[tuple[int, str, str | list[str]]]] = {
    "Profile": [
        (1, "sample_type", ["ValueType"]),
        (2, "sample", ["Sample"]),
        (3, "mapping", ["Mapping"]),
        (4, "location", ["Location"]),
        (5, "function", ["Function"]),
        (6, "string_table", ["bytes"]),
        (11, "period_type", "ValueType"),
        (12, "period", "int64"),
        (13, "comment", ["int64"]),
        (14, "default_sample_type", "int64"),
    ],
    "ValueType": [(1, "type", "int64"), (2, "unit", "int64")],
    "Sample": [(1, "location_id", ["uint64"]), (2, "value", ["int64"])],
    "Mapping": [(1, "id", "uint64"), (5, "filename", "int64"), (7, "has_functions", "bool")],
    "Location": [(1, "id", "uint64"), (2, "mapping_id", "uint64"), (3, "address", "uint64"), (4, "line", ["Line"])],
    "Line": [(1, "function_id", "uint64")],
    "Function": [(1, "id", "uint64"), (2, "name", "int64"), (3, "system_name", "int64")],
}


def new_message() -> Any:
    """Return an empty Profile message."""
    return _profile_class()()


@functools.cache
def _profile_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="pprof.proto", package="pprof", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, name, declared in fields:
            field = message.field.add(name=name, number=number)
            field.label = _Field.LABEL_REPEATED if isinstance(declared, list) else _Field.LABEL_OPTIONAL
            kind = declared[0] if isinstance(declared, list) else declared
            if kind in _SCALARS:
                field.type = _SCALARS[kind]
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".pprof.{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("pprof.Profile"))
