"""The 14 structures that share or free the volume, shape and orientation of covariances."""

from cwmix.covariance.eigen.family import CODES, Eigen

__all__ = ["CODES", "Eigen"]
