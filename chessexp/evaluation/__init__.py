"""Measures that work on any player."""
