"""Fitting the map from windows or features to well-scaled inputs, as the data arrives.

A coordinate gets its gain, and a slot of its own, when it first varies at a step. Until then it
contributed zero, so the samples already stored stay valid. Constant coordinates cost nothing, and
neither do the entries of a wide one-hot vector that a step never reaches.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxpoac.core.projections import gaussian_planes
from jaxpoac.networks.actors import InputMap, is_sentinel

# A change this small, relative to the value, is rounding.
_ROUNDING = 4e-7
# No standardised value in the data exceeds this, however rare it is.
LARGEST = 3.0
# A constant this large is a sentinel, even before any other value has been seen.
_NO_READING = 1e15
HINGES = 16


def empty_map(horizon: int, size: int, slots: int) -> InputMap:
    wide, narrow = (jnp.zeros((horizon, width), jnp.float32) for width in (size, slots))
    projection = jnp.zeros((horizon, size, slots), jnp.float32) if slots < size else None
    return InputMap(wide, wide, projection, narrow, narrow + 1)


def admit(
    inputs: InputMap, key: PRNGKeyArray, values: Float[Array, "H N D"], first: Bool[Array, ""]
) -> InputMap:
    """Take in the coordinates that vary for the first time in `values`."""
    origin = jnp.where(first, _origin(values), inputs.origin)
    reach, has_sentinel = _reach(values, origin)
    new = (inputs.gain == 0) & (reach > _ROUNDING * jnp.abs(origin))
    inputs = inputs._replace(origin=origin, gain=jnp.where(new, 1 / reach, inputs.gain))
    if inputs.projection is None:
        return inputs
    size, slots = inputs.projection.shape[1:]
    known = inputs.projection.any(axis=-1)
    new = ~known & (new | has_sentinel)
    # The current observation ends a window, and has first claim.
    place = jax.lax.cumsum(new.astype(jnp.int32), axis=1, reverse=True) - 1
    place = (place + known.sum(axis=1, keepdims=True, dtype=jnp.int32))[..., None]
    # Once the slots run out, a coordinate is spread over all of them at random.
    spread = jax.random.normal(key, (1, size, slots), jnp.float32) * slots**-0.5
    own = jax.nn.one_hot(place[..., 0], slots, dtype=jnp.float32)
    rows = jnp.where(place < slots, own, spread)
    return inputs._replace(projection=jnp.where(new[..., None], rows, inputs.projection))


def _origin(values: Float[Array, "H N D"]) -> Float[Array, "H D"]:
    """The first value, unless that is a sentinel, which would leave the others no digits."""
    first = values[:, 0]
    least = jnp.take_along_axis(values, jnp.abs(values).argmin(axis=1, keepdims=True), 1)[:, 0]
    unread = (jnp.abs(first) >= _NO_READING) & (values == first[:, None]).all(axis=1)
    return jnp.where(unread, 0, jnp.where(is_sentinel(first, jnp.abs(least)), least, first))


def _reach(
    values: Float[Array, "H N D"], origin: Float[Array, "H D"]
) -> tuple[Float[Array, "H D"], Bool[Array, "H D"]]:
    """How far the values go from `origin`, a sentinel apart, and whether there is one."""
    distance, largest = jnp.abs(values - origin[:, None]), jnp.abs(values).max(axis=1)
    others = distance.max(axis=1, where=jnp.abs(values) < largest[:, None], initial=0)
    has_sentinel = is_sentinel(largest, jnp.abs(origin) + others)
    return jnp.where(has_sentinel, others, distance.max(axis=1)), has_sentinel


def refit(inputs: InputMap, packed: Float[Array, "H N S"], present: Bool[Array, " N"]) -> InputMap:
    """Centre and scale the slots by the `present` samples."""
    share = (present.astype(jnp.float32) / present.sum(dtype=jnp.float32))[None, :, None]
    centre = (share * packed).sum(axis=1)
    deviation = jnp.where(present[None, :, None], packed - centre[:, None], 0)
    largest = jnp.abs(deviation).max(axis=1)
    scale = jnp.maximum(jnp.sqrt((share * deviation**2).sum(axis=1)), largest / LARGEST)
    # A slot that has varied only in samples kept elsewhere did so by about one.
    return inputs._replace(centre=centre, scale=jnp.where(largest > 1e-4, scale, 1 / LARGEST))


def add_hinges(
    now: Float[Array, "H N S"], arrivals: Float[Array, "H N S"], present: Bool[Array, " N"]
) -> tuple[Float[Array, "H N S+16"], Float[Array, "H N S+16"]]:
    """Append centred distances from fixed random planes, so that a critic can have a peak."""
    normals = gaussian_planes(now.shape[-1], HINGES, 0, generator=np.random.default_rng)
    offsets = np.linspace(-1.5, 1.5, HINGES, dtype=np.float32)[None, None]
    bent, bent_arrivals = (
        jnp.abs(jnp.matmul(rows, normals, precision="highest") + offsets)
        for rows in (now, arrivals)
    )
    centre = bent.mean(axis=1, keepdims=True, where=present[None, :, None])
    return (
        jnp.concatenate([now, bent - centre], axis=-1),
        jnp.concatenate([arrivals, bent_arrivals - jnp.roll(centre, -1, axis=0)], axis=-1),
    )


def mark_endings(
    now: Float[Array, "H N S"],
    arrivals: Float[Array, "H N S"],
    ended: Bool[Array, "H N 2"],
    present: Bool[Array, " N"],
) -> tuple[Float[Array, "H N S+1"], Float[Array, "H N S+1"]]:
    """Give ended episodes a feature of their own, and none of the others. Centre again."""
    now, arrivals = (
        jnp.concatenate(
            [jnp.where(over, 0, rows), jnp.where(over, jnp.float32(LARGEST), 0)], axis=-1
        )
        for rows, over in ((now, ended[..., :1]), (arrivals, ended[..., 1:]))
    )
    centre = now.mean(axis=1, keepdims=True, where=present[None, :, None])
    return now - centre, arrivals - jnp.roll(centre, -1, axis=0)
