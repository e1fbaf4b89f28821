"""From PGN bytes to games: cut into blocks, skim, split, parse."""
