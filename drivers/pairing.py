"""Pairing the depth images of a recording with the pictures that were taken at the same time."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Depth = TypeVar("Depth")
Picture = TypeVar("Picture")

# A head moves too far in a longer time for the picture to fit the depth.
MOST_APART_S = 0.05


def with_nearest_picture(
    depths: Iterable[tuple[float, Depth]], pictures: Iterable[tuple[float, Picture]]
) -> Iterator[tuple[float, Depth, Picture | None]]:
    """Each depth image with its time and the picture nearest to that, if one is near enough.

    Both are given with their times in seconds, in order of time.
    """
    pictures = iter(pictures)
    before = None
    after = next(pictures, None)
    for at, depth in depths:
        while after and after[0] <= at:
            before = after
            after = next(pictures, None)
        near = [picture for picture in (before, after) if picture and abs(picture[0] - at) <= MOST_APART_S]
        yield at, depth, min(near, key=lambda picture: abs(picture[0] - at))[1] if near else None
