"""Upgrades for what earlier releases stored, applied on reading: other code sees today's shapes."""
