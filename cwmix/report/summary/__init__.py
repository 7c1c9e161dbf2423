"""The printed account of a fit."""

from cwmix.report.summary.document import Summary
from cwmix.report.summary.sections import summarize

__all__ = ["Summary", "summarize"]
