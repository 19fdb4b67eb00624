"""Grids, regions, datums, and the reading of vector and raster files."""
