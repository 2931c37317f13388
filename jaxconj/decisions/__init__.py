"""What to do, given the posteriors."""
