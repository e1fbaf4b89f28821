"""`model=sequence`: a causal transformer over a game's moves."""
