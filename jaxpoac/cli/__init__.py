"""Flags, progress and messages. Each command is a module with a `run(flags) -> Report`."""
