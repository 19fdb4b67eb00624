"""What stands between a Python caller and the steps, as `cli` does for a shell."""
