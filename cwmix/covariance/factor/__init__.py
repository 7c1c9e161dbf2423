"""Covariances made of a few factors and independent noise."""

from cwmix.covariance.factor.codes import CODES
from cwmix.covariance.factor.family import Factor

__all__ = ["CODES", "Factor"]
