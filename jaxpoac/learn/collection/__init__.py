"""The ways to gather a round's experience."""
