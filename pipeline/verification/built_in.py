"""The verification methods that come with nasion. Each imports its code on first use, since that loads kernels."""

from collections.abc import Collection, Sequence
from functools import partial
from importlib import import_module

import numpy as np

from nasion.pipeline.methods import Arrays, VerificationMethod, Verifier
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.report import Evidence


def _fused(uses: Collection[Evidence], arrays: Arrays | None) -> Verifier:
    from nasion.pipeline.verification.fusion import FusedVerifier
    from nasion.pipeline.verification.shape.verifier import DefaultVerifier

    return FusedVerifier(DefaultVerifier(arrays), uses)


def _fit_shape(surfaces: Sequence[RangeImage], _people: Sequence[str], _option: str | None) -> Arrays:
    from nasion.pipeline.verification.shape.verifier import DefaultVerifier

    verifier = DefaultVerifier()
    return verifier.fit_sensor_mean(np.stack([verifier.template(surface) for surface in surfaces]))


def _conde(arrays: Arrays | None) -> Verifier:
    from nasion.pipeline.verification import conde

    return conde.CondeVerifier(arrays)


def _fit_conde(surfaces: Sequence[RangeImage], people: Sequence[str], equalisation: str | None) -> Arrays:
    from nasion.pipeline.verification import conde

    return conde.fit(surfaces, people, equalisation or "gaussian")


def _check_equalisation(equalisation: str) -> None:
    from nasion.pipeline.verification import conde

    conde.parse_equalisation(equalisation)


DEFAULT = VerificationMethod(lambda arrays: _fused(["shape", "picture"], arrays), _fit_shape, uses_pictures=True)
SHAPE = VerificationMethod(lambda arrays: _fused(["shape"], arrays), _fit_shape, part_of="default")
PICTURE = VerificationMethod(lambda arrays: _fused(["picture"], arrays), uses_pictures=True, part_of="default")
CONDE = VerificationMethod(
    _conde,
    _fit_conde,
    check_option=_check_equalisation,
    # Its SVMs are trained to reject the people of the fit.
    needs_unseen_people=True,
    preload=partial(import_module, "sklearn.svm"),
)
