"""Imports of optional dependencies."""

import importlib
from types import ModuleType

from cwmix.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which comes with the '{extra}' extra. "
            f'In a clone of cwmix, run: pip install ".[{extra}]"'
        ) from error
