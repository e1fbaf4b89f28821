"""Where a run's metrics go: metrics.csv, Weights & Biases and other loggers."""
