"""From shards to filtered batches."""
