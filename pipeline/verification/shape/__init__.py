"""Comparing faces by their shape."""
