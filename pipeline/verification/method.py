"""`Verifier` is now in `nasion.pipeline.methods`."""

from nasion.pipeline.methods import Verifier

__all__ = ["Verifier"]
