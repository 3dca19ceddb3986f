"""Results as shaded pictures. The bus keeps the scans; a picture lasts here only for those who ask together."""

import asyncio
from functools import partial

import msgspec

from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.dashboard.askers import Askers
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.requests import Read
from nasion.pipeline.errors import NasionError
from nasion.pipeline.rendering.shading import Rendering, shade

LONGEST_PX = 640
SHARED_S = 2.0


class FacePixels(msgspec.Struct, frozen=True):
    """Pixels from the picture's top left corner. `box` is left, top, right and bottom."""

    box: tuple[float, float, float, float]
    landmarks: dict[str, tuple[float, float]]


class PictureEntry(msgspec.Struct, frozen=True):
    """A JPEG at `url`, with nothing drawn on it. `faces` are in the order of the result's."""

    url: str
    width: int
    height: int
    faces: list[FacePixels]


class PicturedResult(Result, tag="result"):
    """A result with its picture, which is null once the scan is no longer kept."""

    picture: PictureEntry | None = None


Shown = tuple[PicturedResult | None, bytes]


class Pictures:
    def __init__(self, askers: Askers) -> None:
        self._askers = askers
        self._shared: dict[int, asyncio.Future[Shown]] = {}

    async def of(self, seq: int, keep: bool = False) -> Shown:
        """The result, if there is one, and its JPEG, which is empty if the scan is gone. See `Look` for `keep`."""
        if keep or seq not in self._shared:
            self._shared[seq] = making = asyncio.ensure_future(self._askers.run(partial(_fetch, seq, keep)))
            making.add_done_callback(partial(self._expire, seq))
        return await asyncio.shield(self._shared[seq])

    def clear(self) -> None:
        self._shared.clear()

    def _expire(self, seq: int, made: "asyncio.Future[Shown]") -> None:
        found = not made.cancelled() and not made.exception() and any(made.result())
        made.get_loop().call_later(SHARED_S if found else 0, self._shared.pop, seq, None)


def pictured(client: Client, result: Result, keep: bool = False) -> Shown:
    shown = PicturedResult(**msgspec.structs.asdict(result))
    if (picture := _shaded(client, result.seq, keep)) is None:
        return shown, b""
    faces = []
    for face in result.faces:
        left, top, right, bottom = (round(edge, 1) for edge in picture.box(face.landmarks))
        pixels = picture.pixels(list(face.landmarks.values())).round(1).tolist()
        faces.append(FacePixels((left, top, right, bottom), dict(zip(face.landmarks, pixels, strict=True))))
    shown.picture = PictureEntry(f"/api/results/{result.seq}/picture", *picture.canvas.size, faces)
    return shown, picture.jpeg()


def _fetch(seq: int, keep: bool, client: Client) -> Shown:
    if seq <= 0:
        picture = _shaded(client, seq, keep)
        return None, picture.jpeg() if picture else b""
    events = client.ask(Read(seq - 1, 1)).events
    if not events or events[0].seq != seq or not isinstance(events[0], Result):
        return None, b""
    return pictured(client, events[0], keep)


def _shaded(client: Client, seq: int, keep: bool) -> Rendering | None:
    try:
        return shade(client.scene(seq, keep), LONGEST_PX)
    except UnreachableError:
        raise
    except NasionError:
        return None
