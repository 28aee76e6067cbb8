"""The feasible set over Π × G: one bit per pair, updated a tile at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

_WORD = 32
_POLICY_TILE = 256
_BEST_TILE, _BEST_FLOATS = 1024, 2**18

Mask = UInt32[Array, "P/32 G"]
"""Bit `p % 32` of word `[p // 32, g]` is set while the pair (p, g) is feasible."""


def policy_tile(policies: int) -> int:
    """How many policies a tile spans: whole words, and no more padding than needed."""
    tiles = -(-policies // _POLICY_TILE)
    return _WORD * -(-policies // (tiles * _WORD))


def mask_bytes(policies: int, critics: int) -> int:
    return (policies + _POLICY_TILE) * critics // 8


def full_mask(policies: int, critics: int) -> Mask:
    tile = policy_tile(policies)
    words = _pack((jnp.arange(tile * -(-policies // tile)) < policies)[:, None])
    return jnp.broadcast_to(words, (len(words), critics))


def best_feasible(mask: Mask, values: Float[Array, " G"], policies: int) -> Float[Array, " P"]:
    """Each policy's greatest value among its feasible critics; -inf where it has none."""
    bits = jnp.uint32(1) << jnp.arange(_WORD, dtype=jnp.uint32)[None, :, None]

    def raise_to(best: Array, chosen: Int[Array, " Gt"]) -> Float[Array, "P/32 32"]:
        alive = _columns(mask, chosen)[:, None] & bits != 0
        return jnp.maximum(best, jnp.where(alive, values[chosen][None, None], -jnp.inf).max(axis=2))

    none = jnp.full((len(mask), _WORD), -jnp.inf, values.dtype)
    tile = max(1, min(_BEST_TILE, _BEST_FLOATS // none.size))
    return _over_viable_critics(raise_to, none, mask, tile).reshape(-1)[:policies]


def viable_critics(mask: Mask) -> Bool[Array, " G"]:
    return (mask != 0).any(axis=0)


def count_pairs(mask: Mask) -> Float[Array, ""]:
    # The total can pass int32; one critic's share cannot.
    per_critic = jax.lax.population_count(mask).sum(axis=0, dtype=jnp.uint32)
    return per_critic.astype(jnp.float32).sum()


def eliminate(
    mask: Mask,
    policies: Float[Array, "P H ..."],
    prepare: Callable[[Int[Array, " Gt"]], Any],
    passes: Callable[[Any, Float[Array, "Pt ..."]], Bool[Array, "Pt Gt"]],
    critic_tile: int,
) -> Mask:
    """Clear the pairs that fail a test, without a float array over the whole grid.

    `prepare` does the work that depends on the critics alone, for every step on a leading axis.
    `passes` tests one step of a tile of policies against that. Viable critics are gathered into
    full tiles, so dead ones cost nothing, and a tile with no feasible pair is skipped.
    """
    critics, tile = mask.shape[1], policy_tile(len(policies))
    critic_tile = min(critic_tile, critics)
    padding = [(0, len(mask) * _WORD - len(policies))] + [(0, 0)] * (policies.ndim - 1)
    policy_tiles = jnp.pad(policies, padding).reshape(-1, tile, *policies.shape[1:])

    def test_critics(mask: Mask, chosen: Int[Array, " Gt"]) -> Mask:
        prepared = prepare(jnp.minimum(chosen, critics - 1))

        def survivors(members: Float[Array, "Pt H ..."]) -> Mask:
            return _pack(
                jax.lax.scan(
                    lambda alive, step: (alive & passes(*step), None),
                    jnp.ones((tile, critic_tile), bool),
                    (prepared, members.swapaxes(0, 1)),
                )[0]
            )

        def test_tile(inputs: tuple[Array, Array]) -> Array:
            words, members = inputs
            return jax.lax.cond(words.any(), lambda: words & survivors(members), lambda: words)

        words = _columns(mask, chosen).reshape(-1, tile // _WORD, critic_tile)
        words = jax.lax.map(test_tile, (words, policy_tiles))
        return mask.at[:, chosen].set(words.reshape(-1, critic_tile), mode="drop")

    return _over_viable_critics(test_critics, mask, mask, critic_tile)


def _over_viable_critics(
    visit: Callable[[Array, Int[Array, " Gt"]], Array], start: Array, mask: Mask, tile: int
) -> Array:
    """Fold `visit` over full tiles of viable critics. The last is padded with the index G."""
    viable = viable_critics(mask)
    critics, tile = len(viable), min(tile, len(viable))
    (queue,) = jnp.nonzero(viable, size=critics + -critics % tile, fill_value=critics)
    tiles = queue.reshape(-1, tile)
    return jax.lax.fori_loop(
        0, -(-viable.sum() // tile), lambda index, sofar: visit(sofar, tiles[index]), start
    )


def _columns(mask: Mask, chosen: Int[Array, " Gt"]) -> Mask:
    return mask.at[:, chosen].get(mode="fill", fill_value=0)


def _pack(bits: Bool[Array, "P G"]) -> Mask:
    shifts = jnp.arange(_WORD, dtype=jnp.uint32)[None, :, None]
    words = bits.reshape(-1, _WORD, bits.shape[1]).astype(jnp.uint32) << shifts
    return words.sum(axis=1, dtype=jnp.uint32)


def is_feasible(mask: Mask, policy: Int[Array, "*P"]) -> Bool[Array, "*P G"]:
    """Which critics are feasible with each of these policies."""
    words = mask[policy // _WORD]
    return words >> (policy % _WORD).astype(jnp.uint32)[..., None] & 1 == 1
