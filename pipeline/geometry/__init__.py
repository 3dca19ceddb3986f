"""Geometry that detection, verification and the simulator share."""
