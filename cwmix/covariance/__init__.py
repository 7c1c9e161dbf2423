"""Scatter matrices in, structured covariances out."""
