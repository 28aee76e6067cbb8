"""Named tasks, users' own functions, and adapters for gymnax and Gymnasium."""
