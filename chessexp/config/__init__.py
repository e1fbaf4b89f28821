"""The typed settings, composing them, and a run's identity."""
