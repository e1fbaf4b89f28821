"""Ratings, wherever they are read or asked for."""

MAX_RATING = 4000
