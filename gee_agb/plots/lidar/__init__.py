"""GEDI and GLAS footprints as training plots."""
