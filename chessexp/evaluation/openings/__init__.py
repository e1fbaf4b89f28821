"""Opening moves, ranked against a book."""
