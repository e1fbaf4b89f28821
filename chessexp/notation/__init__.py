"""The 91 tokens, move indices, columns and batch types."""
