"""The gates that a scan passes to be enrolled, from the command line, a station or the dashboard alike."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Protocol, get_args

from msgspec import Meta, Struct

from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Quality
from nasion.pipeline.gallery.agreement import UNLIKE_RATE
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.gallery.names import clean_name
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.models import pretrained
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.picture.embedding import CLEAR_STRENGTH, STRENGTH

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
    unlike_samples: Annotated[list[int], Meta(description="The person's samples that are unlike their others.")] = []
    unclear_picture: Annotated[bool, Meta(description="The scan's picture is too poor to be of much use.")] = False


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
    """Enrols scan after scan, without reading everyone's references again for each."""

    def __init__(self, gallery: Gallery, snapshot: Snapshot | None = None) -> None:
        """A recent `snapshot` of the default method spares reading everyone again. It is left unchanged."""
        self._gallery = gallery
        self._identifier = Identifier(gallery.snapshot(_METHOD, snapshot))
        self._owns_references = snapshot is None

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
            name = clean_name(name or "") if person_id is None else gallery.name_of(person_id)
            person_id = gallery.id_of(name)
            kept = gallery.sample_with(person_id, surface) if person_id else None
            if person_id and kept:
                return Enrolled(gallery.name_of(person_id), person_id, kept, len(gallery.samples(person_id)), False)
            self._identifier = self._identifier.refreshed(gallery, reuse=self._owns_references)
            template = self._identifier.verifier.template(surface)
            failed = _scan_gates(faces) + self._identity_gates(template, person_id)
            if not force and any(gate.gate not in override for gate in failed):
                raise EnrolmentRefusedError(failed)
            overridden = [gate.gate for gate in failed]
            person_id, sample_id = gallery.add(name, surface, faces[0].quality.score, origin, by, overridden=overridden)
            gallery.describe(person_id, _METHOD, self._identifier.verifier)
            samples = gallery.samples(person_id)
            unlike = [sample.id for sample in samples if sample.unlike]
            is_described = surface.picture is not None and pretrained.is_available()
            unclear = is_described and bool(template[STRENGTH] < CLEAR_STRENGTH)
            name = gallery.name_of(person_id)
            return Enrolled(name, person_id, sample_id, len(samples), True, overridden, unlike, unclear)

    def _identity_gates(self, template: Floats, person_id: str | None) -> list[FailedGate]:
        """The gates that compare the face with the people who are enrolled."""
        identifier = self._identifier
        if not identifier.snapshot.person_ids:
            return []
        # Only the scores matter here, since the scan's quality has gates of its own.
        searched = identifier.decide(template, Quality(1.0, []), top=1)
        (best,) = searched.candidates
        own = identifier.compare(template, person_id) if person_id else []
        failed = []
        if best.score >= (searched.threshold or 0) and not (own and own[0].score >= best.score):
            other = self._gallery.name_of(best.person_id)
            failed.append(FailedGate("someone_else", f'this face is already enrolled as "{other}"', best.person_id))
        if own and own[0].score < identifier.verifier.threshold(template, UNLIKE_RATE):
            name = self._gallery.name_of(own[0].person_id)
            failed.append(FailedGate("unlike_person", f'this face is unlike the one enrolled as "{name}"'))
        return failed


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
