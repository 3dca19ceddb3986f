"""Scans and samples as shaded pictures. The bus keeps the scans, and the dashboard only draws them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from PIL import Image

from nasion.daemon.client.async_connection import AsyncClient
from nasion.daemon.client.connection import RefusedError
from nasion.daemon.protocol.content import unpack_depth
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.requests import GetRangeImage, GetSample, Read
from nasion.daemon.protocol.wire import doc
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.shading import BACKGROUND, encode, shade

LONGEST_PX = 640
PORTRAIT_PX = 240
# A picture is cached just long enough to serve all the pages that ask for it together.
CACHED_S = 2.0
# The middle of a portrait in face axes: behind the bridge of the nose.
_PORTRAIT_CENTRE_MM = (0.0, 10.0, -30.0)
Drawn = TypeVar("Drawn")


class FacePixels(msgspec.Struct, frozen=True):
    """Where a face is in a picture, in pixels from its top left corner."""

    box: Annotated[tuple[float, float, float, float], doc("Left, top, right and bottom")]
    landmarks: Annotated[dict[str, tuple[float, float]], doc("Each landmark's x and y")]


class PictureEntry(msgspec.Struct, frozen=True):
    """A result's picture: a JPEG of the shaded scan, with nothing drawn on it."""

    url: Annotated[str, doc("Where to fetch it")]
    width: Annotated[int, doc("In pixels")]
    height: Annotated[int, doc("In pixels")]
    faces: Annotated[list[FacePixels], doc("In the order of the result's faces")]


class PicturedResult(Result, tag="result"):
    """A result with its picture."""

    picture: Annotated[PictureEntry | None, doc("Null once the scan is no longer kept")] = None


class Drawing(NamedTuple):
    """A result, or None if the journal has none of that number, and its JPEG, which is empty if the scan is gone."""

    result: PicturedResult | None
    jpeg: bytes


class Pictures:
    """Fetches scans from the bus and shades them, one at a time and away from the event loop."""

    def __init__(self, bus: AsyncClient) -> None:
        self._bus = bus
        self._thread = ThreadPoolExecutor(1, "pictures")
        self._turn = asyncio.Lock()
        self._cache: dict[int, asyncio.Future[Drawing]] = {}

    async def of_number(self, seq: int, keep: bool = False) -> Drawing:
        """The result of that number with its picture. `keep` has the bus hold a stream's frame as long as a file's."""
        if keep or seq not in self._cache:
            self._cache[seq] = asyncio.ensure_future(self._fetch(seq, keep))
            self._cache[seq].add_done_callback(partial(self._expire, seq))
        return await asyncio.shield(self._cache[seq])

    async def of_result(self, result: Result, keep: bool = False) -> Drawing:
        drawn = await self._draw(GetRangeImage(result.seq, keep), partial(_with_picture, result))
        return drawn or Drawing(PicturedResult(**msgspec.structs.asdict(result)), b"")

    async def of_sample(self, sample_id: int) -> bytes | None:
        """A square JPEG of the surface that the gallery keeps, or None if there is no such sample."""
        return await self._draw(GetSample(sample_id), _portrait)

    def clear(self) -> None:
        self._cache.clear()

    async def _fetch(self, seq: int, keep: bool) -> Drawing:
        # A tried scan has a negative number, and is not in the journal.
        if seq <= 0:
            jpeg = await self._draw(GetRangeImage(seq, keep), lambda image: shade(image, LONGEST_PX).jpeg())
            return Drawing(None, jpeg or b"")
        match (await self._bus.ask(Read(seq - 1, 1))).events:
            case [Result() as result] if result.seq == seq:
                return await self.of_result(result, keep)
        return Drawing(None, b"")

    async def _draw(self, request: GetRangeImage | GetSample, draw: Callable[[RangeImage], Drawn]) -> Drawn | None:
        # Taking turns bounds the memory that fetched scans hold, however many pictures are asked for.
        async with self._turn:
            try:
                reply, buffers = await self._bus.exchange(request)
            except RefusedError:
                return None
            image = unpack_depth(reply.layout, buffers)
            return await asyncio.get_running_loop().run_in_executor(self._thread, draw, image)

    def _expire(self, seq: int, drawing: "asyncio.Future[Drawing]") -> None:
        found = not drawing.cancelled() and not drawing.exception() and any(drawing.result())
        drawing.get_loop().call_later(CACHED_S if found else 0, self._cache.pop, seq, None)


def _with_picture(result: Result, image: RangeImage) -> Drawing:
    rendering = shade(image, LONGEST_PX)
    faces = []
    for face in result.faces:
        left, top, right, bottom = (round(edge, 1) for edge in rendering.box(face.landmarks))
        pixels = rendering.pixels(list(face.landmarks.values())).round(1).tolist()
        faces.append(FacePixels((left, top, right, bottom), dict(zip(face.landmarks, pixels, strict=True))))
    picture = PictureEntry(f"/api/results/{result.seq}/picture", *rendering.canvas.size, faces)
    return Drawing(PicturedResult(**msgspec.structs.asdict(result), picture=picture), rendering.jpeg())


def _portrait(surface: RangeImage) -> bytes:
    rendering = shade(surface, 2 * PORTRAIT_PX)
    left, top, right, bottom = map(round, rendering.box({"centre": _PORTRAIT_CENTRE_MM}))
    square = Image.new("RGB", (right - left, bottom - top), BACKGROUND)
    square.paste(rendering.canvas, (-left, -top))
    return encode(square.resize((PORTRAIT_PX, PORTRAIT_PX)), "JPEG", quality=85)
