"""One training run: set-up, resume and callbacks."""
