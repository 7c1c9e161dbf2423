"""Fitting to the partitions of a Dask DataFrame. Only imported when one is given."""
