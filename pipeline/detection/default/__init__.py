"""The default detector: nose candidates, a cascade of networks, then a fitted face model."""
