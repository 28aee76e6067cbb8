"""The convolutional encoder, and which observations are images."""

from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.masks import unmasked
from jaxpoac.core.products import Product, field_of
from jaxpoac.core.spaces import Box, Space

_FEATURES, _CHANNELS = 64, 16
_LEAST_SIDE, _SMALL_SIDE, _LARGE_SIDE = 5, 12, 48


def is_image(space: Space) -> bool:
    """A box of three axes, with channels first or last, or of pixels on two."""
    if not isinstance(space, Box) or len(space.shape) not in (3, 3 - space.pixels):
        return False
    return min(_sides(space.shape)) >= _LEAST_SIDE


def has_image(space: Space) -> bool:
    return any(is_image(part) for part, _ in _leaves(space, space.blank()))


class ConvEncoder(nn.Module):
    """Features of each image in an observation, and its other parts encoded as usual."""

    observations: Space

    @nn.compact
    def __call__(self, observation: Any) -> Float[Array, " F"]:
        return jnp.concatenate(
            [
                self._features(part, value) if is_image(part) else part.encode(value)
                for part, value in _leaves(self.observations, observation)
            ]
        )

    def _features(self, space: Any, value: Array) -> Float[Array, " 64"]:
        image = jnp.atleast_3d(space.encode(value).reshape(space.shape))
        if _sides(space.shape) != space.shape[:2]:
            image = jnp.moveaxis(image, 0, -1)
        while (side := max(image.shape[:2])) > _SMALL_SIDE:
            image = self._layer(image, *(4, 4) if side > _LARGE_SIDE else (3, 2))
        image = self._layer(image, 3, 1)
        return nn.LayerNorm(1e-5)(nn.Dense(_FEATURES, use_bias=False)(image.ravel()))

    def _layer(self, image: Float[Array, "H W C"], size: int, stride: int) -> Array:
        """A convolution as a product with patches, which a CPU differentiates far faster."""
        image = jnp.pad(
            image,
            [
                (0, -(max(side, size) - size) % stride + max(size - side, 0))
                for side in image.shape[:2]
            ]
            + [(0, 0)],
        )
        rows, columns = (side - size + 1 for side in image.shape[:2])
        patches = [
            image[down : down + rows : stride, right : right + columns : stride]
            for down in range(size)
            for right in range(size)
        ]
        maps = nn.Dense(_CHANNELS, use_bias=False)(jnp.concatenate(patches, axis=-1))
        # Normalising the whole map makes the image's own scale irrelevant.
        return nn.relu(nn.LayerNorm(1e-12, reduction_axes=(0, 1, 2))(maps))


def _sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The channels come first if that axis is the shorter end, and unlike its neighbour."""
    return shape[1:] if len(shape) == 3 and shape[1] != shape[0] < shape[2] else shape[:2]


def _leaves(space: Space, value: Any) -> Iterator[tuple[Space, Any]]:
    if not isinstance(space := unmasked(space), Product):
        yield space, value
        return
    for key, part in zip(space.keys, space.parts, strict=True):
        yield from _leaves(part, field_of(value, key))
