"""The change between two maps, corrected by plots."""
