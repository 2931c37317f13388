"""Where priors come from."""
