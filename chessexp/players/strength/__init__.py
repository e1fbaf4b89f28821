"""Playing at a strength that is asked for."""
