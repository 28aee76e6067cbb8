"""Linear policies as the arrays of an `.npz` file."""

import numpy as np

from jaxpoac.core.checks import check_shape, finite_array
from jaxpoac.core.env import Env
from jaxpoac.core.errors import InputError
from jaxpoac.formats import archives
from jaxpoac.formats.archives import Arrays
from jaxpoac.policies.gains import LinearPolicy, windows_of_gains


def linear_policy_arrays(policy: LinearPolicy) -> Arrays:
    observations = policy.windows.size - policy.windows.past_size
    fields = {"gains": policy.gains, "noise": policy.noise, "observations": observations}
    return {key: np.asarray(value) for key, value in fields.items()}


def linear_policy_from_arrays(arrays: Arrays, env: Env | None, batch: str = "") -> LinearPolicy:
    """`batch` is "N " for the components of a mixture. A file of bare `gains` needs `env`."""
    archives.check_keys(arrays, ["gains"], ("kind", "noise", "observations"))
    observations, sizes = archives.stored_count(arrays, "observations"), {}
    if env is not None:
        if isinstance(env.actions, int) or isinstance(env.observations, int):
            raise InputError("A linear policy needs real observations and actions, not discrete.")
        if observations not in (None, own := int(np.prod(env.observations))):
            raise InputError(
                f"The policy is for {observations} observation dimensions, "
                f"but the environment has {own}."
            )
        observations, sizes = own, {"A": env.actions[0]}
    if observations is None:
        raise InputError("The file does not count its observations. Pass the environment as env=.")
    gains = finite_array("gains", arrays["gains"])
    sizes = check_shape("gains", gains, sizes, f"{batch}H A D")
    noise = finite_array("noise", arrays.get("noise", np.zeros_like(gains[..., 0, :, 0])))
    check_shape("noise", noise, sizes, f"{batch}A")
    windows = windows_of_gains(sizes["D"], observations, sizes["A"])
    # Left in NumPy, where a user's float64 gains keep their digits.
    return LinearPolicy(gains, noise, windows)  # type: ignore[arg-type]
