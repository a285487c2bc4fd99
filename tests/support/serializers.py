"""Writers of the records of `own_records`, made of confluent-kafka's serializers."""

import json
from uuid import uuid4

from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import descriptor_pool, json_format, message_factory, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tests.support.own_records import AVRO
from tests.support.registry import writer

PROTO_PARTS = """name: "parts.proto" package: "shop" syntax: "proto3"
message_type { name: "Line"
  field { name: "sku" number: 1 type: TYPE_STRING } field { name: "qty" number: 2 type: TYPE_INT64 }
  field { name: "each" number: 3 type: TYPE_DOUBLE } }
message_type { name: "Order"
  field { name: "number" number: 1 type: TYPE_STRING }
  field { name: "lines" number: 2 label: LABEL_REPEATED type_name: ".shop.Line" } }"""
PROTO = """name: "activity.proto" package: "shop" syntax: "proto3"
dependency: ["parts.proto", "google/protobuf/timestamp.proto"]
message_type { name: "Customer" field { name: "id" number: 1 type: TYPE_STRING } }
message_type { name: "Activity"
  nested_type { name: "Meta"
    field { name: "name" number: 1 type: TYPE_STRING } field { name: "id" number: 2 type: TYPE_STRING }
    field { name: "at" number: 3 type_name: ".google.protobuf.Timestamp" } }
  nested_type { name: "Stock"
    field { name: "sku" number: 1 type: TYPE_STRING } field { name: "in_stock" number: 2 type: TYPE_BOOL } }
  field { name: "meta" number: 1 type_name: ".shop.Activity.Meta" }
  field { name: "customer" number: 2 type_name: ".shop.Customer" }
  field { name: "product" number: 3 type_name: ".shop.Line" }
  field { name: "order" number: 4 type_name: ".shop.Order" } }"""


def avro(registry, schema=AVRO):
    return writer(AvroSerializer(registry.client, json.dumps(schema)), uuid4().hex)


def protobuf(registry, name="shop.Activity"):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in (PROTO_PARTS, PROTO):
        pool.AddSerializedFile(text_format.Parse(text, FileDescriptorProto()).SerializeToString())
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
    write = writer(ProtobufSerializer(kind, registry.client), uuid4().hex)
    return lambda fields: write(json_format.ParseDict(fields, kind()))
