"""Collects the names that this checkout makes public, from the places that define them."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from google.protobuf import descriptor_pb2

from harness.paths import BIN, ROOT
from released.protos import proto_files

PROGRAMS = ("tandem", "tandem-operator", "tandem-agent", "tandem-router", "tandem-worker")
_PROBES = ("GET /healthz", "GET /readyz", "GET /metrics")
# No file declares these, so a test calls each.
ROUTES = {
    "router": (
        "POST /v1/chat/completions",
        "POST /v1/completions",
        "GET /v1/models",
        "GET /v1/models/NAME",
    ),
    "router probes": _PROBES,
    "agent probes": (*_PROBES, "GET /status", "GET /trace"),
    "operator probes": _PROBES,
}


@dataclass(frozen=True, order=True)
class Name:
    kind: str
    owner: str
    name: str
    # What else may not change, such as a type or a field's number.
    detail: str = ""

    def __str__(self) -> str:
        return " | ".join([self.kind, self.owner, self.name, self.detail]).rstrip(" |")


def public_names() -> list[Name]:
    sources = (_resources, _commands, _chart_values, _routes, _quoted_in_source, _protocols)
    return sorted({name for source in sources for name in source()})


def _schema_names(kind: str, owner: str, schema: dict[str, Any]) -> Iterator[Name]:
    if "items" in schema:
        yield from _schema_names(kind, f"{owner}[]", schema["items"])
    for choice in schema.get("enum", []):
        yield Name("choice", owner, str(choice))
    for name, field in schema.get("properties", {}).items():
        yield Name(kind, owner, name, str(field.get("type", "")))
        yield from _schema_names(kind, f"{owner}.{name}", field)


def _resources() -> Iterator[Name]:
    for file in (ROOT / "crds").glob("*.yaml"):
        spec = yaml.safe_load(file.read_text())["spec"]
        for version in spec["versions"]:
            resource = spec["names"]["kind"]
            yield Name("version", resource, f"{spec['group']}/{version['name']}")
            yield from _schema_names("field", resource, version["schema"]["openAPIV3Schema"])


def _chart_values() -> Iterator[Name]:
    schema = json.loads((ROOT / "charts/tandem/values.schema.json").read_text())
    return _schema_names("value", "values", schema)


def help_of(command: str) -> str:
    program, *words = command.split()
    return subprocess.check_output([BIN / program, *words, "--help"], text=True, timeout=60)


def subcommands(command: str) -> list[str]:
    listing = help_of(command).partition("Subcommands:\n")[2].partition("\n\n")[0]
    return [f"{command} {word}" for word in re.findall(r"^  (\S+)", listing, re.MULTILINE)]


def _commands() -> Iterator[Name]:
    commands = [*PROGRAMS, "tandem-model", "tandem-model prepare"]
    commands += [command for program in PROGRAMS for command in subcommands(program)]
    for command in commands:
        # A description follows two spaces, or the flag's type.
        for flags in re.findall(r"^ {2,4}(-\S+(?: -\S+)*)", help_of(command), re.MULTILINE):
            for flag in re.findall(r"--?[a-z][a-z-]*", flags):
                yield Name("flag", command, flag)


def _routes() -> Iterator[Name]:
    return (Name("route", owner, route) for owner, routes in ROUTES.items() for route in routes)


def _family(metric: str) -> str:
    """Such as tandem_router."""
    return "_".join(metric.split("_")[:2])


def _quoted_in_source() -> Iterator[Name]:
    for part in ("agent", "common", "offline", "operator", "router"):
        for file in (ROOT / part).rglob("*"):
            is_test = file.stem.endswith("_test") or file.parent.name == "testing"
            if file.suffix not in (".cc", ".h") or is_test:
                continue
            text = file.read_text()
            for name in re.findall(r'"(tandem_\w+)"', text):
                yield Name("metric", _family(name), name)
            for name in re.findall(r'"serving\.tandem\.dev/([a-z-]+)"', text):
                yield Name("key", "serving.tandem.dev/", name)
            for name in re.findall(r'"(TANDEM_[A-Z_]+)"', text):
                yield Name("variable", "environment", name)


def _enum_names(owner: str, enum: descriptor_pb2.EnumDescriptorProto) -> Iterator[Name]:
    return (Name("wire", owner, value.name, str(value.number)) for value in enum.value)


def _message_names(owner: str, message: descriptor_pb2.DescriptorProto) -> Iterator[Name]:
    for field in message.field:
        scalar = field.Type.Name(field.type).removeprefix("TYPE_").lower()
        repeated = "repeated " if field.label == field.LABEL_REPEATED else ""
        detail = f"{field.number} {repeated}{field.type_name or scalar}"
        yield Name("wire", owner, field.name, detail)
    for enum in message.enum_type:
        yield from _enum_names(f"{owner}.{enum.name}", enum)
    for nested in message.nested_type:
        yield from _message_names(f"{owner}.{nested.name}", nested)


def _method_signature(method: descriptor_pb2.MethodDescriptorProto) -> str:
    takes = ("stream " if method.client_streaming else "") + method.input_type
    gives = ("stream " if method.server_streaming else "") + method.output_type
    return f"{takes} -> {gives}"


def _protocols() -> Iterator[Name]:
    for file in proto_files():
        for message in file.message_type:
            yield Name("message", file.name, message.name)
            yield from _message_names(message.name, message)
        for enum in file.enum_type:
            yield from _enum_names(enum.name, enum)
        for service in file.service:
            for method in service.method:
                owner = f"{file.package}.{service.name}"
                yield Name("call", owner, method.name, _method_signature(method))
