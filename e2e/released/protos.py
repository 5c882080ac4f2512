"""The protobuf messages of this checkout, with no generated code."""

import functools
import subprocess

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import Message

from harness.paths import ROOT


@functools.cache
def proto_files() -> list[descriptor_pb2.FileDescriptorProto]:
    sources = sorted(path.relative_to(ROOT) for path in (ROOT / "proto").glob("*.proto"))
    command = ["protoc", "--descriptor_set_out=/dev/stdout", *map(str, sources)]
    compiled = subprocess.check_output(command, cwd=ROOT, timeout=60)
    return list(descriptor_pb2.FileDescriptorSet.FromString(compiled).file)


@functools.cache
def _classes() -> dict[str, type[Message]]:
    return message_factory.GetMessages(proto_files())


def message_class(name: str) -> type[Message]:
    return _classes()[f"tandem.v1.{name}"]
