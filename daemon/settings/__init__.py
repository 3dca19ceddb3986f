"""A station's settings file."""
