import numpy as np


def area(mesh):
    a, b, c = mesh.points[mesh.triangles.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def box(mesh):
    """[min x, y, z, max x, y, z] of what is drawn."""
    points = mesh.points[mesh.triangles.ravel()] if len(mesh.triangles) else mesh.points
    return [*points.min(axis=0), *points.max(axis=0)]
