"""Memory windows, policies and critics."""
