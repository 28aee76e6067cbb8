"""What a policy knows of the past."""
