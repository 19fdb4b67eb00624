"""The figure of the Earth that distances and areas are measured on."""

import pyproj

WGS84_ELLIPSOID = pyproj.Geod(ellps="WGS84")
