"""Faces as shapes to measure: aligned meshes, the template mesh, depth maps and merged views."""
