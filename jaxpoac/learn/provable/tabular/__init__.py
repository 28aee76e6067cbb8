"""Searches over every critic of discrete windows."""
