"""Plots. Each takes `ax` and returns it, and matplotlib is imported on first use."""

from cwmix.report.plots.confusion import plot_confusion
from cwmix.report.plots.selection import plot_selection

__all__ = ["plot_confusion", "plot_selection"]
