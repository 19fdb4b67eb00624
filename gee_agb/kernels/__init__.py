"""Compiled loops, and decision trees."""
