"""Draws and conditional laws from a fit: intervals, simulation, imputation and the bootstrap."""
