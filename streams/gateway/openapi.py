"""The OpenAPI description, made from the operations and their types."""

import inspect
from importlib.metadata import version
from typing import Any

import msgspec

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
USER_ID = {
    "name": "user_id",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "minLength": 1, "maxLength": limits.ID_BYTES},
}


def describe(operations: list[Operation]) -> dict[str, Any]:
    kinds = [messages.Problem, *(kind for op in operations for kind in (op.takes, op.gives) if kind)]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(kinds, schemas, strict=True))
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sidecart gateway", "version": version("sidecart")},
        "paths": {op.path: {op.method.lower(): _operation(op, schema_of)} for op in operations},
        "components": {"schemas": components, "securitySchemes": SCHEMES},
    }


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
    if "{user_id}" in operation.path:
        described["parameters"] = [USER_ID]
    if operation.takes:
        described["requestBody"] = {"required": True, **content(operation.takes)}
    return described
