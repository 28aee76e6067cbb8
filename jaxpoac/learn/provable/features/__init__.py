"""The search over linear critics of features, with a Flax actor."""
