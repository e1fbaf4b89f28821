"""A rating from the moves alone."""
