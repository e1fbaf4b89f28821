"""From games to Parquet shards, and from shards to batches."""
