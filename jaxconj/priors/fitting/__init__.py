"""Learning a prior from the groups, by maximum marginal likelihood."""
