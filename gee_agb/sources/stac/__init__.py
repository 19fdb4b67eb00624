"""Open STAC catalogues as a source."""
