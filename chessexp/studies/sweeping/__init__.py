"""Planning a study's jobs, and running them here or on SLURM."""
