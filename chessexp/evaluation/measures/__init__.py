"""One interface for whatever judges a run, built in or from a user's package."""
