"""What runs and sweeps store."""
