"""Conde, Serrano, Rodríguez-Aragón and Cabello, "3D facial normalization with spin images and influence of range data
calculation over face verification" (2005).
"""

from nasion.pipeline.verification.conde.cohort import fit
from nasion.pipeline.verification.conde.equalisation import parse_equalisation
from nasion.pipeline.verification.conde.verifier import CondeVerifier

__all__ = ["CondeVerifier", "fit", "parse_equalisation"]
