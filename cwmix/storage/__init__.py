"""Saved models: versioned JSON that holds no rows and no code. docs/saving.md has the format."""

from cwmix.storage.files import load, save

__all__ = ["load", "save"]
