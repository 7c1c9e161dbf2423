"""The fit and all that can be asked of it."""
