"""What every source of environments shares: declared sizes, options, and checks by tracing."""
