"""Decision boundaries between components."""

from cwmix.boundaries.boundary import Boundary

__all__ = ["Boundary"]
