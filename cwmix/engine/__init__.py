"""Blocks of rows, the EM pass, acceleration and the search over starts."""
