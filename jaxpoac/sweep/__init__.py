"""Many runs at once: batching, sharding, resuming and reports."""
