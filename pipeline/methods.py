"""The registry of detection and verification methods, and what a method has to offer.

A package adds a method with an entry point in the group `nasion.detectors` or `nasion.verifiers` that names a
`DetectionMethod` or a `VerificationMethod`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar

from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.report import Evidence
from nasion.pipeline.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from PIL.Image import Image

# A model's learned arrays, by name.
Arrays = dict[str, Any]
# How a stream's tracked face is described more quickly: by its shape alone, or with a single view of its picture.
ShortCut = Literal["no_picture", "plain_view", "mirrored_view"]
Method = TypeVar("Method")


class Verifier(Protocol):
    """Describes faces and compares them.

    A template describes one scan, and a reference one person. Each is a float32 vector of a fixed length.
    """

    @property
    def model_id(self) -> str:
        """Changes whenever stored templates have to be computed again. See `required_model` for ids with a slash."""

    def template(self, surface: RangeImage) -> Floats:
        """Describe a `Face.surface`."""

    def fuse(self, templates: Floats) -> Floats:
        """One template from those (n, length) of consecutive frames of one face."""

    def reference(self, templates: Floats) -> Floats:
        """Describe a person from the templates (n, length) of their enrolled scans."""

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        """The `top` most alike rows of `references` (people, length) and their scores, best first."""

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        """The score that one comparison of this scan with a stranger passes at the given rate."""

    def is_telling(self, template: Floats, threshold: float) -> bool:
        """Whether the scan shows enough that its own person would be expected to pass the threshold."""


@dataclass(frozen=True)
class Review:
    """What a decision needs to know about the best candidates, besides their scores."""

    # Whether a score under the threshold shows that the face is somebody else. If not, the face is undecided.
    rules_out: bool
    # What the face and the best candidate were compared on.
    evidence: list[Evidence] = field(default_factory=lambda: ["shape"])
    # How much higher the threshold has to be, going by how strangers score in this gallery. It may be negative.
    threshold_shift: float = 0.0
    # Why nobody may be named, whatever the scores. The face is then undecided.
    objection: str | None = None


def review(
    verifier: Verifier, template: Floats, references: Floats, rows: list[int], score: float, threshold: float
) -> Review:
    """Look closer at the candidates in `rows` of a gallery's references. The first is the best, and has `score`.

    A verifier may do this itself, in a method of this name with the other arguments.
    """
    if own_review := getattr(verifier, "review", None):
        return own_review(template, references, rows, score, threshold)
    return Review(rules_out=verifier.is_telling(template, threshold))


def template_of(verifier: Verifier, surface: RangeImage, short_cut: ShortCut | None) -> Floats:
    """A surface's template. One that is made with `no_picture` is only ever compared with the face's own track.

    A verifier may save time on a short cut, in a method `quick_template(surface, short_cut)`.
    """
    if short_cut and (quick_template := getattr(verifier, "quick_template", None)):
        return quick_template(surface, short_cut)
    return verifier.template(surface)


def required_model(model_id: str) -> str:
    """The part of a model id on which two hosts must agree to compare each other's templates.

    What follows a slash names an optional model. A host without it leaves that part of its templates empty.
    """
    return model_id.partition("/")[0]


@dataclass(frozen=True)
class DetectionMethod:
    """A way to find faces. Each `Arrays | None` is what `fit` gave at this site, or None for the shipped model."""

    # The faces in one range image.
    find_faces: Callable[[RangeImage, Arrays | None], list[Face]]
    # A picture of each stage by name, for `nasion detect --explain`.
    draw_stages: "Callable[[RangeImage, Arrays | None], dict[str, Image]] | None" = None
    # Learns the model from a site's face surfaces, for `nasion calibrate`.
    fit: Callable[[Sequence[RangeImage]], Arrays] | None = None
    # Names the shipped model, so that a fit to an earlier one is left unused.
    model_id: Callable[[], str] = str
    # On a stream: the face that the last frame showed at a 4 × 4 from face axes to camera axes, or none if in doubt.
    follow_face: Callable[[RangeImage, Floats, Arrays | None], list[Face]] | None = None


@dataclass(frozen=True)
class VerificationMethod:
    """A way to tell who a face is."""

    # Makes the verifier from what `fit` gave at this site, or from None for the shipped model.
    make: Callable[[Arrays | None], Verifier]
    # Learns arrays from a site's face surfaces, whose they are, and the method's option. Without it, a calibration
    # moves only the thresholds.
    fit: Callable[[Sequence[RangeImage], Sequence[str], str | None], Arrays] | None = None
    # Refuses a bad `--equalisation`. Without it, the method takes none.
    check_option: Callable[[str], object] | None = None
    # True if people whom `fit` saw score lower than strangers do, so that other people must set the thresholds.
    needs_unseen_people: bool = False
    # True if its templates describe the picture, so that the picture model is wanted.
    uses_pictures: bool = False
    # The method whose templates this one can score, using only a part of their evidence.
    part_of: str | None = None
    # Loads whatever the first `Verifier.reference` would otherwise keep a station waiting for.
    preload: Callable[[], object] = object


class Registry(Generic[Method]):
    """Methods by name. Installed packages are searched only for a name that is not built in, since that is slow."""

    def __init__(self, purpose: str, group: str, built_in: Mapping[str, str]) -> None:
        self.purpose = purpose
        self.built_in = tuple(built_in)
        self._group = group
        self._places = built_in

    def names(self) -> list[str]:
        """The built-in methods, the default first, and then the plug-ins."""
        from nasion.pipeline.support.plug_ins import plug_in_names

        return list(dict.fromkeys([*self.built_in, *plug_in_names(self._group)]))

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in self.names()

    def __getitem__(self, name: str) -> Method:
        if name in self.built_in:
            return resolve_name(self._places[name])
        if name not in self:
            raise NasionError(f"there is no {self.purpose} method {name!r}: choose from {', '.join(self.names())}")
        from nasion.pipeline.support.plug_ins import load_plug_in

        return load_plug_in(self._group, name, f"{self.purpose} method")


DETECTION = Registry[DetectionMethod](
    "detection",
    "nasion.detectors",
    {
        "default": "nasion.pipeline.detection.built_in:DEFAULT",
        "colombo": "nasion.pipeline.detection.built_in:COLOMBO",
    },
)
VERIFICATION = Registry[VerificationMethod](
    "verification",
    "nasion.verifiers",
    {
        "default": "nasion.pipeline.verification.built_in:DEFAULT",
        "shape": "nasion.pipeline.verification.built_in:SHAPE",
        "picture": "nasion.pipeline.verification.built_in:PICTURE",
        "conde": "nasion.pipeline.verification.built_in:CONDE",
    },
)
