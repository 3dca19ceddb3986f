"""Telling who a face is."""
