"""Labels for the parts of a round, which `jax.named_scope` leaves in a trace for the profile.

An operation belongs to the innermost label around it.
"""

PREFIX = "jaxpoac."
ENVIRONMENT, MEMORY, ACTING, BONUS, TARGETS, GRADIENTS, OPTIMISER = SCOPES = tuple(
    PREFIX + name
    for name in ("environment", "memory", "acting", "bonus", "targets", "gradients", "optimiser")
)
MEASURING = "jaxpoac-measuring"
"""Around what only the rounds after learning do."""
