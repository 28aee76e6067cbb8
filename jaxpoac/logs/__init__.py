"""What needs only recorded episodes: estimates of a policy's value, and fitted models."""
