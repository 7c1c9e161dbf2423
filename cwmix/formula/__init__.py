"""From formulas and a frame to arrays: text, column types, rows and levels."""

from cwmix.formula.design import Design, Table, Variable
from cwmix.formula.frames import as_frame
from cwmix.formula.learn import learn_design
from cwmix.formula.plan import Request
from cwmix.formula.rank import dependent_columns

__all__ = [
    "Design",
    "Request",
    "Table",
    "Variable",
    "as_frame",
    "dependent_columns",
    "learn_design",
]
