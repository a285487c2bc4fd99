"""The OpenAPI description, made from the operations and their types."""

import inspect
import re
from importlib.metadata import version
from typing import Any

import msgspec

from sidecart.streams.engine.details import DetailedRecommendation
from sidecart.streams.events import limits
from sidecart.streams.gateway import messages
from sidecart.streams.gateway.calls import EVENT_STREAM, JSON, Operation

REFUSALS = {
    400: "Bad input. The error names the field.",
    401: "No key or token, or a wrong or expired one.",
    403: "The caller may not do this.",
    429: "Over the shopper's rate, or their number of streams.",
    503: "Starting, overloaded, or cut off from Kafka. Try again.",
}
BODY_REFUSALS = {
    408: f"The body did not arrive in {messages.BODY_SECONDS} s.",
    413: f"More than {messages.BODY_BYTES} bytes or {messages.BATCH_EVENTS} events.",
    415: f"The content type is not {JSON}.",
}
SCHEMES = {
    "key": {"type": "http", "scheme": "bearer", "description": "The gateway's key, for the shop's own servers."},
    "token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT", "description": "One shopper's token."},
    "token_in_url": {"type": "apiKey", "in": "query", "name": "token", "description": "For `EventSource`."},
}
ID_SCHEMA = {"type": "string", "minLength": 1, "maxLength": limits.ID_BYTES}


def describe(operations: list[Operation]) -> dict[str, Any]:
    kinds: list[Any] = [messages.Problem, DetailedRecommendation]
    kinds += [kind for op in operations for kind in (op.takes, op.gives) if kind]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(kinds, schemas, strict=True))
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sidecart gateway", "version": version("sidecart")},
        "paths": {op.path: {op.method.lower(): _operation(op, schema_of)} for op in operations},
        "components": {"schemas": components, "securitySchemes": SCHEMES},
    }


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    ids = re.findall(r"\{(\w+)\}", operation.path)
    fields = msgspec.structs.fields(operation.query) if operation.query else ()
    return [{"name": name, "in": "path", "required": True, "schema": ID_SCHEMA} for name in ids] + [
        {
            "name": field.encode_name,
            "in": "query",
            "required": field.required,
            "schema": msgspec.json.schema(field.type),
        }
        for field in fields
    ]


def _operation(operation: Operation, schema_of: dict[Any, Any]) -> dict[str, Any]:
    def content(kind: Any, media: str = JSON) -> dict[str, Any]:
        return {"content": {media: {"schema": schema_of[kind]}}}

    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    schemes = {"key": True, "token": operation.for_tokens, "token_in_url": operation.stream}
    refusals = REFUSALS | (BODY_REFUSALS if operation.takes else {})
    described: dict[str, Any] = {
        "operationId": operation.handler.__name__,
        "summary": summary,
        "description": description,
        "security": [{name: []} for name, allowed in schemes.items() if allowed],
        "responses": {
            "200": {"description": "Done.", **content(operation.gives, EVENT_STREAM if operation.stream else JSON)},
            **{str(status): {"description": why, **content(messages.Problem)} for status, why in refusals.items()},
            "default": {"description": "Another refusal.", **content(messages.Problem)},
        },
    }
    if parameters := _parameters(operation):
        described["parameters"] = parameters
    if operation.takes:
        described["requestBody"] = {"required": True, **content(operation.takes)}
    return described
