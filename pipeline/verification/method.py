"""What every verification method offers."""

from typing import Protocol

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints


class Verifier(Protocol):
    """Templates describe one scan and references one person. Both are float32 vectors of a fixed length."""

    @property
    def model_id(self) -> str:
        """Changes whenever stored templates have to be computed again."""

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
