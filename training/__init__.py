"""Learns the shipped models from simulated scans. `make models` runs it."""
