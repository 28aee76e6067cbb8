"""Where an episode leaves its policy, and what it does from there."""
