"""Turning functions into HTTP endpoints. A function's types check what comes in, and make the OpenAPI document."""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_origin, get_type_hints

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from nasion.daemon.dashboard.backend import Backend
from nasion.daemon.dashboard.security.tokens import Access, Token, Tokens
from nasion.daemon.protocol.wire import FailedGate, Message, doc
from nasion.daemon.settings.messages import in_plain_words

LARGEST_JSON_BYTES = 1 << 16
Function = Callable[..., Awaitable[Any]]
_plain_types = cache(get_type_hints)


class Input(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A request's parameters or body. An unknown field is refused, so that a mistyped filter is never ignored."""


class Problem(msgspec.Struct, omit_defaults=True):
    """Why a request was refused."""

    error: Annotated[str, doc("The cause, for a person to read")]
    gates: Annotated[list[FailedGate], doc("For an enrolment, every gate that the scan failed")] = []


@dataclass(frozen=True)
class Endpoint:
    """One method and path of the API, with the function that answers it.

    The function may take any of `backend`, `request`, `token`, `params` (from the path and query) and `body` (JSON).
    It returns a struct, None, or a `Response` of `media_type`. With an `access` of None it needs no token.
    """

    method: str
    path: str
    access: Access | None
    function: Function
    media_type: str
    types: dict[str, Any]

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    async def answer(self, backend: Backend, request: Request) -> Response:
        token = self._authorise(backend.tokens, request)
        arguments: dict[str, Any] = {"backend": backend, "request": request, "token": token}
        kind: Any
        try:
            if kind := self.types.get("params"):
                arguments["params"] = _parameters(request, kind)
            if kind := self.types.get("body"):
                arguments["body"] = msgspec.json.decode(await read_body(request, LARGEST_JSON_BYTES), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise HTTPException(400, in_plain_words(error, kind, "field")) from error
        answer = await self.function(**{name: value for name, value in arguments.items() if name in self.types})
        if answer is None:
            return Response(status_code=204)
        if isinstance(answer, Message):
            answer = msgspec.convert(answer, self.types["return"], from_attributes=True)
        return answer if isinstance(answer, Response) else json_response(answer)

    def _authorise(self, tokens: Tokens, request: Request) -> Token | None:
        if self.access is None:
            return None
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        presented = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if (token := tokens.verify(presented)) is None:
            cause = "the token is unknown or was revoked" if presented else "a token is needed"
            raise HTTPException(401, f"{cause}: `nasion dashboard link` prints one", {"www-authenticate": "Bearer"})
        if self.access == "admin" and token.access != "admin":
            raise HTTPException(403, f"the token {token.name} may only read")
        return token


class Router:
    """Collects a module's endpoints."""

    def __init__(self) -> None:
        self.endpoints: list[Endpoint] = []

    def route(
        self, method: str, path: str, access: Access | None, media_type: str = "application/json"
    ) -> Callable[[Function], Function]:
        """A decorator that makes a function an endpoint."""

        def register(function: Function) -> Function:
            types = get_type_hints(function, include_extras=True)
            if issubclass(types["return"], Message):
                types["return"] = _without_envelope(types["return"])
            self.endpoints.append(Endpoint(method, path, access, function, media_type, types))
            return function

        return register


def json_response(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def csv_response(file_name: str, text: Iterable[str] | AsyncIterable[str]) -> Response:
    """CSV that a browser saves as a file."""
    headers = {"content-disposition": f'attachment; filename="{file_name}"'}
    return StreamingResponse(text, media_type="text/csv", headers=headers)


async def read_body(request: Request, most_bytes: int) -> bytearray:
    """A request's body. One that is too large is refused as soon as that is known."""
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


def _parameters(request: Request, kind: type[Input]) -> Input:
    """The path's and the query's parameters. An empty one, as a form sends for a blank field, is left out."""
    lists = {name for name, hint in _plain_types(kind).items() if get_origin(hint) is list}
    query = request.query_params
    given = {key: query.getlist(key) if key in lists else query[key] for key in query if key != "token" and query[key]}
    return msgspec.convert(given | request.path_params, kind, strict=False)
