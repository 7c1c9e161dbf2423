"""The pieces of a mixture, whose log-densities add."""
