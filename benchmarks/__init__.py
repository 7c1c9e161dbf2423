"""Benchmarks of cwmix beside its peers: run ``python -m benchmarks --help``."""
