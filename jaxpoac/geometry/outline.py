"""Closed curves whose interiors lie in the value set, as seen in a plane.

Each curve is the image of a loop of policies. The policies are convex, so the loop shrinks to a
point, and whatever its image winds around is the image of some policy too. With two states, every
member has a witness on a two-dimensional face of the policies: those faces' loops fill the set.
"""

import itertools
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpoac.geometry.ascent import softmax_ascent
from jaxpoac.geometry.bellman import Tables, values

_MAX_FACES = 2000
_SAMPLES, _DIRECTIONS = 64, 96


class Outline(NamedTuple):
    loops: list[Float[np.ndarray, "K 2"]]
    deterministic: Float[np.ndarray, "D 2"]
    complete: bool
    """Whether the loops fill the whole set, or only part of it."""


def outline(model: Tables, plane: Float[np.ndarray, "2 S"], key: PRNGKeyArray) -> Outline:
    """The value set under the projection `plane @ V`."""
    observations, actions = model.policy_shape
    moves, policies = observations * actions, actions**observations
    complete = len(model.reward) <= 2 and policies * moves * (moves + 1) // 2 <= _MAX_FACES
    if complete or policies <= _SAMPLES:
        bases = np.array(list(itertools.product(range(actions), repeat=observations)))
    else:
        bases = np.asarray(jax.random.randint(key, (_SAMPLES, observations), 0, actions))
    deterministic = np.eye(actions)[bases]
    corners = _faces(bases, actions) if complete else _slices(model, plane, deterministic)

    along = np.linspace(0, 1, 48 if complete else 16, endpoint=False)[:, None, None]
    sides = (1 - along) * corners[:, :, None] + along * np.roll(corners, -1, axis=1)[:, :, None]
    loops = project(model, plane, sides).reshape(len(corners), -1, 2)
    return Outline(list(loops), project(model, plane, deterministic), complete)


def project(
    model: Tables, plane: Float[np.ndarray, "2 S"], policies: Float[np.ndarray, "*batch O A"]
) -> Float[np.ndarray, "*batch 2"]:
    return np.asarray(values(*model, policies)) @ plane.T


def _faces(bases: Int[np.ndarray, "D O"], actions: int) -> Float[np.ndarray, "L 4 O A"]:
    """From each deterministic policy, make one move, both, then the other. A move is `o*A + a`."""
    pairs = np.array(np.triu_indices(bases.shape[1] * actions))
    corners = bases.repeat(pairs.shape[1], axis=0)[:, None].repeat(4, axis=1)
    face = np.arange(len(corners))[:, None]
    for move, changed in zip(np.tile(pairs, len(bases))[..., None], ([1, 2], [2, 3]), strict=True):
        corners[face, changed, move // actions] = move % actions
    return np.eye(actions)[corners]


def _slices(
    model: Tables, plane: Float[np.ndarray, "2 S"], samples: Float[np.ndarray, "D O A"]
) -> Float[np.ndarray, "L 4 O A"]:
    """Loops from the middle to two neighbours on the rim, some by way of a sample between them."""
    extent = np.ptp(project(model, plane, samples), axis=0)
    plane = plane / np.where(extent > 0, extent, 1)[:, None]
    angles = np.linspace(-np.pi, np.pi, _DIRECTIONS, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    nearest = samples[(project(model, plane, samples) @ directions.T).argmax(axis=0)]
    policies = np.concatenate([_furthest(model, directions @ plane, nearest), samples])
    points = project(model, plane, policies)
    rim = np.unique((points @ directions.T).argmax(axis=0))

    middle = policies[rim].mean(axis=0)
    bearing = np.arctan2(*(points - project(model, plane, middle)).T)
    rim = rim[bearing[rim].argsort()]
    after = np.searchsorted(bearing[rim], bearing) % len(rim)
    stops = middle, policies[rim[after - 1]], policies, policies[rim[after]]
    return np.stack(np.broadcast_arrays(*stops), axis=1)


@jax.jit
def _furthest(
    model: Tables, directions: Float[Array, "N S"], logits: Float[Array, "N O A"]
) -> Float[Array, "N O A"]:
    """Policy gradient with a direction in value space in place of the start distribution."""
    adam = optax.adam(0.3, b2=0.9)
    climb = jax.vmap(lambda way, first: softmax_ascent(model, way, first, adam, 60)[-1])
    return climb(directions, logits)
