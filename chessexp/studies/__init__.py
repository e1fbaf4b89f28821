"""Sweeps and the reports on them."""
