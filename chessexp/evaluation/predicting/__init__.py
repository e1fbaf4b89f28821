"""A player's answer for every position of a file."""
