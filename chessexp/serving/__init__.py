"""A player behind UCI or a board in the browser."""
