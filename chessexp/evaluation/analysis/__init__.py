"""Games as Stockfish sees them."""
