"""Section 4: four ways to spread a depth map's grey levels, in which 226 is the nose tip."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.arrays import Floats


def linear(grey: Floats) -> Floats:
    """Equation 2 as it stands."""
    return grey


def exponential(grey: Floats, a: float = 1.022, b: float = -1.0) -> Floats:
    """Equation 3. The default takes 0 to 0 and 255 to about 255."""
    return np.power(a, grey) + b


def gaussian(grey: Floats, mu: float = 226.0, sigma: float = 90.0) -> Floats:
    """Equation 4, with the minus sign that makes it a Gaussian. The default is steepest at the eyes and cheeks."""
    return 255 * np.exp(-(((mu - grey) / sigma) ** 2) / 2)


def sections(
    grey: Floats, m1: float = 0.5, c1: float = 0, m2: float = 1.75, c2: float = -150, m3: float = 1, c3: float = 0
) -> Floats:
    """Equation 5; 120 and 200 belong to the middle section. The default has no steps."""
    return np.select([grey < 120, grey <= 200], [m1 * grey + c1, m2 * grey + c2], m3 * grey + c3)


FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "gaussian": gaussian,
    "exponential": exponential,
    "linear": linear,
    "sections": sections,
}


@dataclass(frozen=True)
class Equalisation:
    """One of `FUNCTIONS` with all its parameters. As text it is what `parse_equalisation` reads."""

    name: str
    parameters: dict[str, float]

    def table(self) -> Floats:
        """The new level (256,) of each grey level, held between 0 and 255."""
        with np.errstate(all="ignore"):
            return FUNCTIONS[self.name](np.arange(256.0), **self.parameters).clip(0, 255).astype(np.float32)

    def __str__(self) -> str:
        return f"{self.name}:{','.join(f'{key}={value!r}' for key, value in self.parameters.items())}".rstrip(":")


def parse_equalisation(text: str) -> Equalisation:
    """A name, and perhaps parameters: `linear`, or `gaussian:mu=226,sigma=80`."""
    name, _, given = "".join(text.lower().split()).partition(":")
    if name not in FUNCTIONS:
        raise NasionError(f"there is no equalisation {name!r}: choose from {', '.join(FUNCTIONS)}")
    _, *declared = inspect.signature(FUNCTIONS[name]).parameters.values()
    parameters = {parameter.name: float(parameter.default) for parameter in declared}
    for key, _, value in (item.partition("=") for item in given.split(",") if item):
        if key not in parameters:
            raise NasionError(
                f"the {name} equalisation has no parameter {key!r}: it has {', '.join(parameters) or 'none'}"
            )
        try:
            parameters[key] = float(value)
        except ValueError:
            raise NasionError(f"the equalisation's {key} must be a number, as in {key}={parameters[key]:g}") from None
    equalisation = Equalisation(name, parameters)
    # Faces lie between these levels. The comparison also fails where a level is not a number.
    if not np.ptp(equalisation.table()[64:]) >= 1:
        raise NasionError(f"the equalisation {equalisation} does not spread a face over different grey levels")
    return equalisation
