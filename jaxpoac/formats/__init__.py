"""Model, policy and run files."""
