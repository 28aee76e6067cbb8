"""The harness for learning: tasks, learners, the records of their runs, and the docs' tables."""
