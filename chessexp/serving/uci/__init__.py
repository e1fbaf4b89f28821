"""A player as a UCI engine."""
