"""The whole product on the device that JAX sees, beside a CPU."""
