"""The gates that a scan passes to be enrolled, from the command line, a station or the dashboard alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from nasion.pipeline.calibration import site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face, Quality
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE
from nasion.pipeline.gallery.names import clean_name
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.method import Verifier

FIT_TO_ENROL = 0.5
# A further scan of a person is someone else's if it is less like them than this share of strangers' scans are.
UNLIKE_RATE = 0.05
_METHOD = "default"
_PAST_THE_GATE = "force the enrolment"


@dataclass(frozen=True)
class Sighting:
    """What enrolment needs of a face."""

    surface: RangeImage
    quality: Quality


class Enrolled(Struct, frozen=True):
    """`added` is false if the person already had this very scan. `samples` counts all of theirs."""

    person: str
    person_id: str
    sample_id: int
    samples: int
    added: bool


def enrol(
    gallery: Gallery, name: str, faces: Sequence[Face | Sighting], force: bool = False, origin: str = "", by: str = ""
) -> Enrolled:
    """Add the one face of a scan to a person, new or not, or say why not. `force` takes the best face regardless."""
    return Enroller(gallery).enrol(name, faces, force, origin, by)


class Enroller:
    """Enrols scan after scan, and reads the gallery's references again only when someone else has edited it."""

    _number: int
    _verifier: Verifier

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._load()

    def enrol(
        self, name: str, faces: Sequence[Face | Sighting], force: bool = False, origin: str = "", by: str = ""
    ) -> Enrolled:
        name, gallery = clean_name(name), self._gallery
        face = _face_to_enrol(faces, force)
        # The gates and the write are one transaction, so two operators cannot enrol one face under two names.
        with gallery.transaction(write=True):
            if gallery.number != self._number:
                self._load()
            person_id = gallery.id_of(name)
            kept = gallery.sample_with(person_id, face.surface) if person_id else None
            if person_id and kept:
                return Enrolled(gallery.name_of(person_id), person_id, kept, len(gallery.samples(person_id)), False)
            if not force:
                self._check_identity(self._verifier.template(face.surface), person_id)
            person_id, sample_id = gallery.add(name, face.surface, face.quality.score, origin, by)
            reference = gallery.describe(person_id, _METHOD, self._verifier)
            assert reference is not None
            self._keep(person_id, reference)
            self._number = gallery.number
            return Enrolled(gallery.name_of(person_id), person_id, sample_id, len(gallery.samples(person_id)), True)

    def _check_identity(self, template: Floats, person_id: str | None) -> None:
        verifier, people = self._verifier, self._person_ids
        if not people:
            return
        own_score = -np.inf
        if person_id:
            row = people.index(person_id)
            own_score = verifier.search(template, self._references[row : row + 1], 1)[1][0]
        (best,), (score,) = verifier.search(template, self._references[: len(people)], 1)
        passes = score >= verifier.threshold(template, FALSE_ACCEPT_RATE / len(people))
        if people[best] != person_id and passes and score > own_score:
            other = self._gallery.name_of(people[best])
            raise NasionError(
                f'this face is already enrolled as "{other}": use that name, or if it is someone else, {_PAST_THE_GATE}'
            )
        if person_id and own_score < verifier.threshold(template, UNLIKE_RATE):
            raise NasionError(
                f'this face is unlike the one enrolled as "{self._gallery.name_of(person_id)}": '
                f"use another name, or if it is the same person, {_PAST_THE_GATE}"
            )

    def _load(self) -> None:
        snapshot = self._gallery.snapshot(_METHOD)
        self._number, self._person_ids, self._references = snapshot.number, snapshot.person_ids, snapshot.references
        self._verifier = site_verifier(_METHOD, snapshot.calibrations)

    def _keep(self, person_id: str, reference: Floats) -> None:
        if person_id not in self._person_ids:
            self._person_ids.append(person_id)
        row = self._person_ids.index(person_id)
        if row == len(self._references):
            # Spare rows keep a long run of enrolments from copying everyone each time.
            self._references = np.resize(self._references, (row + row // 8 + 16, len(reference)))
        self._references[row] = reference


def _face_to_enrol(faces: Sequence[Face | Sighting], force: bool) -> Face | Sighting:
    if not faces:
        raise NasionError("the scan shows no face")
    if force:
        return faces[0]
    if len(faces) > 1:
        raise NasionError(f"the scan shows {len(faces)} faces: scan the person alone")
    quality = faces[0].quality
    if not quality.score >= FIT_TO_ENROL:
        raise NasionError(
            f"the scan is too poor to enrol (quality {quality.score:.2f}, where {FIT_TO_ENROL} is needed): "
            f"{', '.join(quality.advice) or 'scan again'}"
        )
    return faces[0]
