"""Telling who a face is."""

from functools import cache
from typing import Any

from nasion.pipeline.errors import NasionError
from nasion.pipeline.verification.method import Verifier


def load_verifier(method: str = "default", arrays: dict[str, Any] | None = None) -> Verifier:
    """`arrays` replace shipped ones of the same names."""
    return _build(method, arrays) if arrays else _shipped(method)


@cache
def _shipped(method: str) -> Verifier:
    return _build(method, None)


def _build(method: str, arrays: dict[str, Any] | None) -> Verifier:
    if method == "default":
        from nasion.pipeline.verification.shape.verifier import DefaultVerifier

        return DefaultVerifier(arrays)
    if method == "conde":
        from nasion.pipeline.verification.conde import CondeVerifier

        return CondeVerifier(arrays)
    raise NasionError(f"there is no verification method {method!r}: choose default or conde")
