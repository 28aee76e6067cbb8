"""Which moments must vanish, and the tests that rule out a policy-critic pair."""
