"""A network as files that others can run without torch."""
