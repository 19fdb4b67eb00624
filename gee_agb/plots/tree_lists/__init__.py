"""From measured trees to the biomass or volume of plots."""
