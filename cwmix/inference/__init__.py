"""Standard errors from the observed information of all parts together."""

from cwmix.inference.reported import Key, ceilings, quantities

__all__ = ["Key", "ceilings", "quantities"]
