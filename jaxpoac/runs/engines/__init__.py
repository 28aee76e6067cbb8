"""The ways to play a batch of runs: compiled, over several devices, or stepped by the host."""
