"""The method's parameters. Of these the paper gives only T_h and T_k."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """A smoothing and the thresholds that go with it: a blurred face curves less."""

    name: str
    sigma_mm: float
    least_mean_per_mm: float  # T_h
    least_gaussian_per_mm2: float  # T_k
    nose_mean_per_mm: float  # H_min
    eye_gaussian_per_mm2: float  # K_min
    tip_gaussian_per_mm2: float
    least_area_mm2: float


FINE = Scale("fine", 2.5, 0.04, 0.0005, 0.05, 0.0012, 0.003, 8.0)
MEDIUM = Scale("medium", 4.5, 0.018, 0.0001, 0.026, 0.0003, 0.0015, 25.0)
COARSE = Scale("coarse", 6.5, 0.011, 0.00005, 0.017, 0.00015, 0.0007, 30.0)
CLASSIFIER_SIGMA_MM = 5.0
EYE_TO_EYE_MM = (20.0, 52.0)  # LR_min, LR_max
EYE_TO_NOSE_MM = (32.0, 72.0)  # LN and RN
MOST_LOPSIDED_MM = 14.0  # between LN and RN


@dataclass(frozen=True)
class Settings:
    """Which scales are searched, and which of the remedies that the paper proposes for its own errors are used.

    `repair` fills holes and removes spikes, and `check_overlap` keeps one triangle for each face.
    On a rough scan `FINE` finds little but noise, so `rough_scales` are searched instead.
    """

    scales: tuple[Scale, ...] = (FINE, MEDIUM)
    rough_scales: tuple[Scale, ...] = (MEDIUM, COARSE)
    repair: bool = True
    check_overlap: bool = True


DEFAULT = Settings()
WITHOUT_REMEDIES = Settings((FINE,), (FINE,), repair=False, check_overlap=False)
