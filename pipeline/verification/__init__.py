"""Telling who a face is."""

from functools import cache

from nasion.pipeline.methods import VERIFICATION, Arrays, Verifier


def load_verifier(method: str = "default", arrays: Arrays | None = None) -> Verifier:
    """A method's verifier. `arrays` replace shipped ones of the same names."""
    return VERIFICATION[method].make(arrays) if arrays else _shipped(method)


@cache
def _shipped(method: str) -> Verifier:
    return VERIFICATION[method].make(None)
