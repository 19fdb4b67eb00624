"""Compiled loops, and the flat form of tree ensembles that some of them run."""
