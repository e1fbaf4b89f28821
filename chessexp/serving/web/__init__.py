"""A player behind a board in the browser."""
