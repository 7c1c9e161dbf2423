"""Numbers as text, whatever their magnitude."""

import math
from collections.abc import Iterable

import numpy as np

_DIGITS = 4
_MOST_DIGITS = 15
# Values closer than this share of their size differ by rounding error only.
_ROUNDING = 1e-14


def number(value: float, step: float = math.nan, digits: int = _DIGITS) -> str:
    """`digits` significant digits, or as many as it takes to show two digits of `step`.

    Examples
    --------
    >>> number(0.25), number(1.2e-7), number(1e9 + 0.25, step=0.3), number(3.2e12)
    ('0.2500', '1.200e-07', '1000000000.25', '3.200e+12')
    """
    if not math.isfinite(value) or value == 0:
        return "NaN" if math.isnan(value) else f"{value + 0.0:g}"
    exponent = _exponent(value, digits)
    if _ROUNDING * abs(value) < step < math.inf:
        digits = min(max(digits, exponent - _exponent(step, 2) + 2), _MOST_DIGITS)
        exponent = _exponent(value, digits)
    if -5 < exponent < digits + 3:
        return f"{value:.{max(digits - 1 - exponent, 0)}f}"
    return f"{value:.{digits - 1}e}"


def compared(values: Iterable[float], step: float = math.nan) -> list[str]:
    """Like quantities, with the digits that it takes to show how far apart they lie."""
    array = np.array(list(values), float)
    finite = array[np.isfinite(array)]
    spread = float(np.ptp(finite)) if len(finite) else 0.0
    step = float(np.fmin(step, spread or math.nan))
    return [number(value, step) for value in array.tolist()]


def fixed(value: float, decimals: int) -> str:
    """A quantity of which only differences matter, such as a log-likelihood."""
    return f"{value:.{decimals}f}" if abs(value) < 1e12 else number(value, digits=_MOST_DIGITS)


def amount(value: float) -> str:
    """A number of rows, which weights can make fractional."""
    whole = round(value)
    if abs(value - whole) <= 1e-9 * abs(value):
        return f"{whole:,}"
    return f"{value:,.1f}" if value >= 100 else number(value)


def counted(value: float, noun: str, plural: str = "") -> str:
    return f"{amount(value)} {noun if value == 1 else plural or noun + 's'}"


def p_value(value: float) -> str:
    if value < 2e-16:
        return "<2e-16"
    return f"{value:.1e}" if value < 1e-4 else f"{value:.4f}".replace("nan", "NaN")


def _exponent(value: float, digits: int) -> int:
    # After rounding, so that 9.99996 counts as 10.
    return int(f"{value:.{digits - 1}e}".partition("e")[2])
