"""From sources of games to Parquet shards."""
