"""Tables of regression and concomitant coefficients, with their errors."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cwmix.report.summary.numbers import number
from cwmix.report.summary.table import Table

if TYPE_CHECKING:
    from cwmix.results.fit import MixtureResults


class Errors:
    def __init__(self, fit: "MixtureResults", alpha: float, cov_type: str) -> None:
        self.notes: list[str] = []


def coefficient_tables(fit: "MixtureResults", errors: Errors) -> Iterator[Table]:
    for title, member in (("Regression", "coef"), ("Concomitant", "concomitant_coef")):
        for name, column in getattr(fit, member, {}).items():
            rows = [[term, number(value)] for term, value in column.items()]
            yield Table(f"{title}, component {name}", ["term", "estimate"], rows, "lr")
