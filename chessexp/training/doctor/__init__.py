"""`chessexp doctor`: checks that prove a machine before a long run is spent on it."""
