"""Puzzles, and the rating that they imply."""
