"""From a registered schema to a function that turns that schema's records into JSON.

All three formats become JSON, so that the limits, the envelopes and the mapping are the same for every record.
confluent-kafka's own deserializers are not used, since each of them costs more than all the rest of a worker's work.
"""

import base64
import io
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 - it loads the types that a schema may import unregistered.
import fastavro
import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict

ToJson = Callable[[bytes], bytes]
SERIALIZED = "serialized"  # Asks for a Protobuf schema as a descriptor, since its text would need a compiler.
_encode = msgspec.json.Encoder(decimal_format="number").encode


class BadSchema(Exception):
    """The registry has answered, with a schema that can't be used."""


def converter(client: SchemaRegistryClient, schema_id: int) -> ToJson:
    """It is given what follows a record's schema id. Any error but `BadSchema` comes from asking the registry."""
    client.clear_caches()  # It would keep an answer that was no schema, and give a text when asked for a descriptor.
    schema = client.get_schema(schema_id)
    if schema.schema_str is None:
        raise ValueError("the answer has no schema")
    if schema.schema_type == "JSON":
        return bytes  # The producer has checked it against the schema.
    if is_protobuf := schema.schema_type == "PROTOBUF":
        client.clear_caches()
        schema = client.get_schema(schema_id, fmt=SERIALIZED)
    references = dict(_references(client, schema, set()))
    try:
        return (_from_protobuf if is_protobuf else _from_avro)(str(schema.schema_str), references)
    except Exception as error:
        raise BadSchema(str(error)[:200] or type(error).__name__) from None


def _references(client: SchemaRegistryClient, schema: Schema, seen: set[str]) -> Iterator[tuple[str, str]]:
    """The name and the text of each schema that this one refers to, after those that it refers to in turn."""
    for reference in schema.references or ():
        if (name := str(reference.name)) not in seen:
            seen.add(name)
            fmt = SERIALIZED if schema.schema_type == "PROTOBUF" else None
            referred = client.get_version(str(reference.subject), reference.version or 1, deleted=True, fmt=fmt).schema
            yield from _references(client, referred, seen)
            yield name, str(referred.schema_str)


def _from_avro(schema: str, references: dict[str, str]) -> ToJson:
    named: dict[str, Any] = {}
    for text in references.values():
        fastavro.parse_schema(msgspec.json.decode(text), named)
    parsed = fastavro.parse_schema(msgspec.json.decode(schema), named)

    def to_json(body: bytes) -> bytes:
        value = fastavro.schemaless_reader(stream := io.BytesIO(body), parsed)
        if stream.tell() < len(body):
            raise ValueError("it is longer than its schema says")
        return _encode(value)

    return to_json


def _from_protobuf(schema: str, references: dict[str, str]) -> ToJson:
    pool = descriptor_pool.DescriptorPool()

    def add(name: str, text: str | None) -> FileDescriptor:
        try:
            return pool.FindFileByName(name)
        except KeyError:
            file = FileDescriptorProto.FromString(_descriptor(name, text))
        for needed in file.dependency:
            add(needed, references.get(needed))
        file.name = name
        return pool.AddSerializedFile(file.SerializeToString())

    file = add("the record's schema", schema)
    top_level = FileDescriptorProto.FromString(file.serialized_pb).message_type

    @lru_cache(256)
    def message_class(indexes: tuple[int, ...]) -> Any:
        descriptor = file.message_types_by_name[top_level[indexes[0]].name]
        for index in indexes[1:]:
            descriptor = descriptor.nested_types[index]
        return message_factory.GetMessageClass(descriptor)

    def to_json(body: bytes) -> bytes:
        # First comes the message's place in the schema: a count, and so many indexes. A count of 0 is the first one.
        stream = io.BytesIO(body)
        indexes = tuple(_zigzag_integer(stream) for _ in range(_zigzag_integer(stream)))
        message = message_class(indexes or (0,)).FromString(stream.read())
        # A stock of 0 or `false` is not written, and must not be taken for a field that says nothing.
        fields = MessageToDict(
            message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True, descriptor_pool=pool
        )
        return _encode(fields)

    return to_json


def _descriptor(name: str, text: str | None) -> bytes:
    if text is None or name.startswith("google/protobuf/"):
        return descriptor_pool.Default().FindFileByName(name).serialized_pb
    if "{" in text:
        raise ValueError(f"the registry gives Protobuf schemas only as text, and not with format={SERIALIZED}")
    return base64.b64decode(text)


def _zigzag_integer(stream: io.BytesIO) -> int:
    number: Any = fastavro.schemaless_reader(stream, "long")  # Avro writes its integers in the same way.
    if number < 0:
        raise ValueError("a message index is negative")
    return number
