"""Wall-clock timing, and the options of a run."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Any

LONG = 2.0
_FEWEST, _MOST, _BUDGET = 3, 15, 0.5


@dataclass(frozen=True)
class Timing:
    """Unless `finished`, a time limit stopped the work and `seconds` is a lower bound."""

    seconds: float
    result: Any = None
    llf: float | None = None
    finished: bool = True
    note: str = ""


@dataclass(frozen=True)
class Run:
    quick: bool = False
    peers: bool = True
    patience: float = 1.0

    def rows(self, n: int) -> int:
        """The number of rows to use in place of `n`."""
        return min(n, max(n // 100, 500)) if self.quick else n

    def limit(self, seconds: float) -> float:
        """The time to allow a peer in place of `seconds`."""
        return (1.0 if self.quick else seconds) * self.patience

    def time(self, call: Callable[[], Any]) -> Timing:
        """The median after a warm-up; a call that takes over `LONG` seconds is timed once."""
        first = once(call)
        if self.quick or first.seconds > LONG:
            return first
        repeats = min(max(int(_BUDGET / first.seconds), _FEWEST), _MOST)
        seconds = median(once(call).seconds for _ in range(repeats))
        return Timing(seconds, first.result, first.llf)


def once(call: Callable[[], Any]) -> Timing:
    start = perf_counter()
    result = call()
    return Timing(perf_counter() - start, result, getattr(result, "llf", None))
