"""Where environments come from: named tasks, users' own code, and other libraries."""
