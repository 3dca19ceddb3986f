"""An API function, described once: its types check what comes in, and also make the OpenAPI document."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_origin, get_type_hints

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from nasion.daemon.dashboard.security.tokens import Access, Token, Tokens
from nasion.daemon.protocol.wire import Message
from nasion.daemon.settings.messages import in_plain_words

LARGEST_JSON_BYTES = 1 << 16
Function = Callable[..., Awaitable[Any]]


class Input(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A mistyped filter is refused: ignored, it would answer another question."""


class Problem(msgspec.Struct):
    """Why a request was refused, for a person to read."""

    error: str


@dataclass(frozen=True)
class Endpoint:
    """`function` takes `request`, and may take `given` (path and query), `body` (JSON) and `token`.

    It returns a struct, None, or a `Response` of `media_type`. `access` None needs no token.
    """

    method: str
    path: str
    access: Access | None
    function: Function
    media_type: str
    types: dict[str, Any]

    @property
    def about(self) -> str:
        return inspect.getdoc(self.function) or ""

    async def answer(self, api: object, tokens: Tokens, request: Request) -> Response:
        arguments: dict[str, Any] = {"request": request, "token": self._admitted(tokens, request)}
        kind: Any
        try:
            if kind := self.types.get("given"):
                arguments["given"] = _given(request, kind)
            if kind := self.types.get("body"):
                arguments["body"] = msgspec.json.decode(await read_body(request, LARGEST_JSON_BYTES), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise HTTPException(400, in_plain_words(error, kind, "field")) from error
        answer = await self.function(api, **{name: value for name, value in arguments.items() if name in self.types})
        if answer is None:
            return Response(status_code=204)
        if isinstance(answer, Message):
            answer = msgspec.convert(answer, self.types["return"], from_attributes=True)
        return answer if isinstance(answer, Response) else json_response(answer)

    def _admitted(self, tokens: Tokens, request: Request) -> Token | None:
        if self.access is None:
            return None
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        presented = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if (token := tokens.holder(presented)) is None:
            cause = "the token is unknown or was revoked" if presented else "a token is needed"
            raise HTTPException(401, f"{cause}: `nasion dashboard link` prints one", {"www-authenticate": "Bearer"})
        if self.access == "admin" and token.access != "admin":
            raise HTTPException(403, f"the token {token.name} may only read")
        return token


ENDPOINTS: list[Endpoint] = []


def endpoint(
    method: str, path: str, access: Access | None, media_type: str = "application/json"
) -> Callable[[Any], Any]:
    def register(function: Function) -> Function:
        types = get_type_hints(function, include_extras=True)
        if issubclass(types["return"], Message):
            types["return"] = _without_envelope(types["return"])
        ENDPOINTS.append(Endpoint(method, path, access, function, media_type, types))
        return function

    return register


def json_response(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


async def read_body(request: Request, most_bytes: int) -> bytearray:
    too_large = HTTPException(413, f"at most {most_bytes:,} bytes may be sent")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise too_large
    return body


def _without_envelope(kind: type[Message]) -> type:
    """A reply of the bus, less the fields that matter only on its sockets."""
    own = [
        (each.name, each.type) for each in msgspec.structs.fields(kind) if each.name not in Message.__struct_fields__
    ]
    return msgspec.defstruct(kind.__name__, own)


def _given(request: Request, kind: type[Input]) -> Input:
    """An empty value, as a form sends for a blank field, is no value."""
    lists = {field.name for field in msgspec.structs.fields(kind) if get_origin(field.type) is list}
    query = request.query_params
    given = {key: query.getlist(key) if key in lists else query[key] for key in query if key != "token" and query[key]}
    return msgspec.convert(given | request.path_params, kind, strict=False)
