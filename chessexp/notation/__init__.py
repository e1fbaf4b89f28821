"""The 91 tokens, move indices and batch types."""
