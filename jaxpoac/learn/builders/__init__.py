"""Checking a user's arguments, and putting a learner together from them."""
