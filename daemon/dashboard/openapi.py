"""The OpenAPI document, made from the endpoints' own types."""

from importlib.metadata import version
from typing import Any

import msgspec
from starlette.responses import Response

from nasion.daemon.client.cursor import Gap
from nasion.daemon.dashboard.event_stream import Pulse
from nasion.daemon.dashboard.routing import Endpoint, Problem
from nasion.daemon.protocol.events import Event

_REFERENCE = "#/components/schemas/{name}"
_NEEDS = {None: "no token", "read": "a token", "admin": "an admin token"}


def openapi(endpoints: list[Endpoint]) -> dict[str, Any]:
    """The OpenAPI 3.1 document that describes these endpoints."""
    components: dict[str, Any] = {}

    def schema(kind: Any) -> Any:
        (made,), used = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        components.update(used)
        return made

    def content(kind: Any, media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": schema(kind)}}}

    def operation(endpoint: Endpoint) -> dict[str, Any]:
        summary, _, details = endpoint.description.partition("\n\n")
        made: dict[str, Any] = {"operationId": endpoint.function.__name__, "summary": summary}
        made["description"] = f"{details} Needs {_NEEDS[endpoint.access]}.".strip()
        if endpoint.access is None:
            made["security"] = []
        if params := endpoint.types.get("params"):
            made["parameters"] = [
                {
                    "name": field.name,
                    "in": "path" if f"{{{field.name}}}" in endpoint.path else "query",
                    "required": field.required,
                    "schema": schema(field.type),
                }
                for field in msgspec.structs.fields(params)
            ]
        if body := endpoint.types.get("body"):
            made["requestBody"] = {"required": True, **content(body)}
        elif endpoint.method == "POST" and "request" in endpoint.types:
            made["requestBody"] = {"required": True, "content": {"application/octet-stream": {}}}
        success: dict[str, Any]
        returned = endpoint.types["return"]
        if returned is type(None):
            success = {"204": {"description": "Done."}}
        elif endpoint.media_type == "text/event-stream":
            success = {
                "200": {"description": "Each message's data.", **content(Event | Gap | Pulse, endpoint.media_type)}
            }
        elif returned is Response:
            success = {"200": {"description": summary, "content": {endpoint.media_type: {}}}}
        else:
            success = {"200": {"description": summary, **content(returned)}}
        made["responses"] = {**success, "default": {"description": "Refused, or 503: no station.", **content(Problem)}}
        return made

    paths: dict[str, dict[str, Any]] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation(endpoint)
    schemes = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "query": {"type": "apiKey", "in": "query", "name": "token"},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "nasion", "version": version("nasion")},
        "security": [{name: []} for name in schemes],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": schemes},
    }
