"""A tree search that a network guides."""
