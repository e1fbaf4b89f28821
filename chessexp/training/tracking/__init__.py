"""Weights & Biases: logging a run, uploading it later, and the workspace of a study."""
