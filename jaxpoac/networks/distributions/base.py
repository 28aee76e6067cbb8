"""What every distribution of actions takes and gives."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float

Outputs = Float[Array, "N P"]
Flags = Bool[Array, " N"]
Legal = Bool[Array, "N A"] | None


class Likelihood(NamedTuple):
    log_prob: Float[Array, " N"]
    entropy: Float[Array, " N"]
    barrier: Float[Array, " N"]
    """It falls without limit as the policy gives up an action altogether."""
    weighted_entropy: Float[Array, " N"]
    """What the entropy bonus pays for. Real entries count for less."""
