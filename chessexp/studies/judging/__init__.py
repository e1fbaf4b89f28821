"""Measuring finished runs alike."""
