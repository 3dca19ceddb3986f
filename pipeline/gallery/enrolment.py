"""The gates that a scan passes to be enrolled, from the command line, a station or the dashboard alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, get_args

import numpy as np
from msgspec import Meta, Struct

from nasion.pipeline.calibration import site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Quality
from nasion.pipeline.gallery.agreement import UNLIKE_RATE
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE
from nasion.pipeline.gallery.names import clean_name
from nasion.pipeline.methods import Verifier
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats

FIT_TO_ENROL = 0.5
_METHOD = "default"

Gate = Literal["several_faces", "implausible_face", "poor_scan", "someone_else", "unlike_person"]
GATES: tuple[Gate, ...] = get_args(Gate)


class ScannedFace(Protocol):
    """What enrolment needs of a face. A `Face` and a `DescribedFace` both have it."""

    @property
    def surface(self) -> RangeImage: ...

    @property
    def quality(self) -> Quality: ...


@dataclass(frozen=True)
class Sighting:
    surface: RangeImage
    quality: Quality


class FailedGate(Struct, frozen=True):
    """One reason not to enrol a scan."""

    gate: Annotated[Gate, Meta(description="The check that failed. Name it to override it.")]
    message: Annotated[str, Meta(description="What is wrong and what to do, for the operator to read.")]
    person_id: Annotated[str | None, Meta(description="For `someone_else`, whose face this seems to be.")] = None


class EnrolmentRefusedError(NasionError):
    """A scan failed gates that were not overridden. `gates` holds every gate that it failed, overridden or not."""

    def __init__(self, gates: Sequence[FailedGate]) -> None:
        super().__init__("; ".join(gate.message for gate in gates))
        self.gates = list(gates)


class Enrolled(Struct, frozen=True):
    """What came of enrolling a scan."""

    person: Annotated[str, Meta(description="The person's name.")]
    person_id: Annotated[str, Meta(description="The person's id.")]
    sample_id: Annotated[int, Meta(description="The number of the sample that holds this scan.")]
    samples: Annotated[int, Meta(description="How many samples the person now has.")]
    added: Annotated[bool, Meta(description="False if the person already had this very scan.")]
    overridden: Annotated[list[Gate], Meta(description="The gates that the scan failed and was let past.")] = []


def enrol(
    gallery: Gallery,
    name: str | None,
    faces: Sequence[ScannedFace],
    force: bool = False,
    origin: str = "",
    by: str = "",
    *,
    person_id: str | None = None,
    override: Collection[Gate] = (),
) -> Enrolled:
    """Add the one face of a scan to a person, or raise `EnrolmentRefusedError` with every gate that it fails.

    The person is `name`, new or not, or else the enrolled person with `person_id`. The scan may fail the gates in
    `override`, and with `force` any gate. Of several faces, the first is then taken.
    """
    return Enroller(gallery).enrol(name, faces, force, origin, by, person_id=person_id, override=override)


class Enroller:
    """Enrols scan after scan, and reads the gallery's references again only when someone else has edited it."""

    _number: int
    _model_id: str
    _verifier: Verifier

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._load()

    def enrol(
        self,
        name: str | None,
        faces: Sequence[ScannedFace],
        force: bool = False,
        origin: str = "",
        by: str = "",
        *,
        person_id: str | None = None,
        override: Collection[Gate] = (),
    ) -> Enrolled:
        """As the function `enrol`."""
        if (name is None) == (person_id is None):
            raise NasionError("say whom to enrol by either a name or a person's id")
        if not faces:
            raise NasionError("the scan shows no face")
        gallery = self._gallery
        surface = faces[0].surface
        # The gates and the write are one transaction, so two operators cannot enrol one face under two names.
        with gallery.transaction(write=True):
            if gallery.number != self._number or self._verifier.model_id != self._model_id:
                self._load()
            name = clean_name(name or "") if person_id is None else gallery.name_of(person_id)
            person_id = gallery.id_of(name)
            kept = gallery.sample_with(person_id, surface) if person_id else None
            if person_id and kept:
                return Enrolled(gallery.name_of(person_id), person_id, kept, len(gallery.samples(person_id)), False)
            failed = _scan_gates(faces) + self._identity_gates(self._verifier.template(surface), person_id)
            if not force and any(gate.gate not in override for gate in failed):
                raise EnrolmentRefusedError(failed)
            person_id, sample_id = gallery.add(name, surface, faces[0].quality.score, origin, by)
            reference = gallery.describe(person_id, _METHOD, self._verifier)
            assert reference is not None
            self._keep(person_id, reference)
            self._number = gallery.number
            samples = len(gallery.samples(person_id))
            overridden = [gate.gate for gate in failed]
            return Enrolled(gallery.name_of(person_id), person_id, sample_id, samples, True, overridden)

    def _identity_gates(self, template: Floats, person_id: str | None) -> list[FailedGate]:
        """The gates that compare the face with the people who are enrolled."""
        verifier = self._verifier
        people = self._person_ids
        if not people:
            return []
        own_score = -np.inf
        if person_id in people:
            row = people.index(person_id)
            own_score = verifier.search(template, self._references[row : row + 1], 1)[1][0]
        (best,), (score,) = verifier.search(template, self._references[: len(people)], 1)
        is_match = score >= verifier.threshold(template, FALSE_ACCEPT_RATE / len(people))
        failed = []
        if people[best] != person_id and is_match and score > own_score:
            other = self._gallery.name_of(people[best])
            failed.append(FailedGate("someone_else", f'this face is already enrolled as "{other}"', people[best]))
        if person_id in people and own_score < verifier.threshold(template, UNLIKE_RATE):
            own = self._gallery.name_of(person_id)
            failed.append(FailedGate("unlike_person", f'this face is unlike the one enrolled as "{own}"'))
        return failed

    def _load(self) -> None:
        snapshot = self._gallery.snapshot(_METHOD)
        self._number = snapshot.number
        self._model_id = snapshot.model_id
        self._person_ids = snapshot.person_ids
        self._references = snapshot.references
        self._verifier = site_verifier(_METHOD, snapshot.calibrations)

    def _keep(self, person_id: str, reference: Floats) -> None:
        if person_id not in self._person_ids:
            self._person_ids.append(person_id)
        row = self._person_ids.index(person_id)
        if row == len(self._references):
            # Spare rows keep a long run of enrolments from copying everyone each time.
            self._references = np.resize(self._references, (row + row // 8 + 16, len(reference)))
        self._references[row] = reference


def _scan_gates(faces: Sequence[ScannedFace]) -> list[FailedGate]:
    """The gates that look at the scan alone."""
    quality = faces[0].quality
    failed = []
    if len(faces) > 1:
        failed.append(FailedGate("several_faces", f"the scan shows {len(faces)} faces: scan the person alone"))
    if quality.fault:
        failed.append(FailedGate("implausible_face", quality.fault.message))
    if not quality.score >= FIT_TO_ENROL:
        advice = ", ".join(quality.advice) or "scan again"
        message = f"the scan is too poor to enrol (quality {quality.score:.2f}, where {FIT_TO_ENROL} is needed)"
        failed.append(FailedGate("poor_scan", f"{message}: {advice}"))
    return failed
