"""Changes to what an environment shows, or to how its episodes are drawn."""
