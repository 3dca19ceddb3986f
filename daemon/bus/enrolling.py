"""Enrolling faces that the bus holds, for an operator's request."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from nasion.daemon.bus.recent_scans import EnrollableFace
from nasion.daemon.bus.recognition import Recognition
from nasion.daemon.protocol.enrolment import EnrollReply, StartEnrolment
from nasion.daemon.protocol.requests import Enroll
from nasion.daemon.protocol.wire import FailedGate
from nasion.daemon.storage.journal import Journal
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import GATES, Enroller, EnrolmentRefusedError
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.names import clean_name


class FaceEnroller:
    """Enrols with the references that the bus already holds, so that a large gallery is not read again."""

    def __init__(self, gallery: Gallery, journal: Journal, recognition: Recognition) -> None:
        self._gallery = gallery
        self._journal = journal
        self._recognition = recognition

    def enrol(
        self,
        request: Enroll | StartEnrolment,
        faces: Sequence[EnrollableFace],
        override: Collection[str],
        other_poses: Sequence[EnrollableFace] = (),
    ) -> EnrollReply:
        """Enrol from the faces of one scan, and then add each of the other poses that passes the gates too."""
        if unknown := sorted(set(override) - set(GATES)):
            raise NasionError(f"there is no gate {unknown[0]!r}; the gates are: {', '.join(GATES)}")
        gallery = self._gallery
        enroller = Enroller(gallery, self._recognition.identifier.snapshot)
        origin = faces[0].origin if faces else ""
        enrol = partial(enroller.enrol, origin=origin, by=request.by, override=[g for g in GATES if g in override])
        name = request.name if request.person_id is None else None
        used = list(faces[:1])
        with gallery.transaction(write=True):
            is_new = name is not None and gallery.id_of(name) is None
            first = enrol(name, [face.face for face in faces], request.force, person_id=request.person_id)
            for pose in other_poses:
                with suppress(EnrolmentRefusedError):
                    enrol(None, [pose.face], person_id=first.person_id)
                    used.append(pose)
            samples = len(gallery.samples(first.person_id))
        # Forgetting the person then erases these results too, although they named nobody.
        for seq in {face.seq for face in used} | ({request.seq} if isinstance(request, Enroll) else set()):
            self._journal.mark(seq, first.person_id)
        return EnrollReply(first.person_id, first.person, first.sample_id, samples, first.added, is_new)

    def check_person(self, request: StartEnrolment) -> None:
        """Refuse a name that cannot be used, or an id that nobody has."""
        if request.person_id is None:
            clean_name(request.name)
        else:
            self._gallery.name_of(request.person_id)


def failed_gates(refusal: EnrolmentRefusedError) -> list[FailedGate]:
    """A refusal's gates as the protocol carries them."""
    return [FailedGate(failed.gate, failed.message) for failed in refusal.gates]
