"""Fit and print the headline example."""

from cwmix import cwm, datasets

print(cwm("height ~ father_height", data=datasets.load("galton"), k=2).summary())
