"""Other libraries' suites of JAX environments, each by the name `SUITE:ID`."""
