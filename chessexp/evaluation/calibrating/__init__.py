"""Finding the settings at which a model plays at each elo."""
