"""Covariances that arrange groups of variables in a hierarchy."""

from cwmix.covariance.ultrametric.codes import CODES
from cwmix.covariance.ultrametric.family import Ultrametric

__all__ = ["CODES", "Ultrametric"]
