"""The four-letter codes: which are valid, which coincide and how they nest."""

import re

from cwmix.errors import InputError

CODES = (
    *("EUUU", "EUUE", "EUEE", "EEEU", "EEEE", "EEEF", "EEFF", "EFFF"),
    *("FIII", "FIIF", "FIFF", "FFFI", "FFFF"),
    *("EEFE", "EFEE", "EFEF", "EFFE", "EEEI", "EFFI", "EFFU", "FFFU", "EEEZ", "EFFZ", "FFFZ"),
)

PER_GROUP = "EF"
PER_COMPONENT = "IF"
_SPECIAL_CASES = {"Z": "Z", "U": "ZU", "I": "ZUI", "E": "ZUE", "F": "ZUIEF"}
_WITHOUT_GROUPS = str.maketrans("EF", "UI")
_WITHOUT_COMPONENTS = str.maketrans("IF", "UE")


def check_code(code: object) -> str:
    if not isinstance(code, str) or not re.fullmatch("[EF][UIEF][UIEF][UIEFZ]", code):
        raise InputError(
            f"Ultrametric: code={code!r} is not a code. The first letter is E or F (a shared or "
            "free partition of the variables); the next three are U, I, E or F (variances, "
            "within-group and between-group covariances), and the last may also be Z. "
            "Try 'FFFF', a list of codes, or 'all'."
        )
    if code[0] == "F" and "E" in code:
        raise InputError(
            f"Ultrametric: code={code!r} shares a value per group (E) among components that each "
            f"have their own groups (first letter F). Try {'E' + code[1:]!r}."
        )
    return str(code)


def simplest(code: str, m: int) -> str:
    """The most restrictive code that means the same with m groups."""
    if m == 1:
        return "E" + code[1:3].translate(_WITHOUT_GROUPS) + "Z"
    return code[:3] + code[3].translate(_WITHOUT_GROUPS) if m == 2 else code


def without_components(code: str) -> str:
    return code.translate(_WITHOUT_COMPONENTS)


def shares_all_levels(code: str) -> bool:
    return not set(code[1:]) & set(PER_COMPONENT)


def shares_no_level(code: str) -> bool:
    return set(code[1:]) <= set(PER_COMPONENT + "Z")


def nests(inner: str, inner_m: int, outer: str, outer_m: int) -> bool:
    """Whether the outer model allows all covariances of the inner one."""
    inner = simplest(inner, inner_m)
    if inner_m > outer_m or any(a not in _SPECIAL_CASES[b] for a, b in zip(inner, outer)):
        return False
    if inner_m == outer_m:
        return True
    # Splitting a group turns its within-group covariance into a join.
    variance, within = inner[1], inner[2]
    if within not in _SPECIAL_CASES[outer[3]]:
        return False
    # That join must lie below every other group, a lone variable's variance included. Only the
    # loosest group's does, and under F that may be another group in each component.
    return inner_m == 1 or (
        variance not in PER_GROUP and outer[3] in PER_GROUP and (within != "F" or outer[0] == "F")
    )
