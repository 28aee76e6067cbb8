"""The actor-critic and PPO: one update, put together from heads, a bonus and loss terms."""
