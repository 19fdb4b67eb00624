"""How many plots a survey needs, and where they go."""
