"""What `benchmarks.peers` times. Each takes a prepared directory and prints a JSON line a model."""
