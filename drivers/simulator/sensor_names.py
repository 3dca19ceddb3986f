"""The names of the simulator's sensors. Settings import them from here, which loads no kernel."""

from typing import Literal

SensorName = Literal["laser", "depth-camera", "stereo"]
