"""The actor-critic on the field's benchmarks, beside a recurrent PPO."""
