"""The ways to choose and measure the policy that a run returns."""
