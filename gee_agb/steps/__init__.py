"""One function for each command, the study runner and the demo."""
