"""The convolutional encoder, and which observations are images."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpoac.core.products import array_fields
from jaxpoac.core.spaces import Box, Space

_FEATURES, _CHANNELS = 64, 16
_LEAST_SIDE, _SMALL_SIDE, _LARGE_SIDE = 5, 12, 48


def is_image(space: Space) -> bool:
    """A box of three axes, with channels first or last, a stack of those, or pixels on two axes."""
    if not isinstance(space, Box) or len(space.shape) not in (3, 4, 3 - space.pixels):
        return False
    return min(space.shape[axis] for axis in _sides(space.shape)) >= _LEAST_SIDE


def has_image(space: Space) -> bool:
    return any(is_image(part) for _, part, _ in array_fields(space, space.blank()))


class ConvEncoder(nn.Module):
    """Features of each image in an observation, and its other parts encoded as usual."""

    observations: Space

    @nn.compact
    def __call__(self, observation: Any) -> Float[Array, " F"]:
        fields = [field[1:] for field in array_fields(self.observations, observation)]
        # Stored policies read a stack flat if a single image stands beside it.
        axes = 3 if any(is_image(part) and value.ndim < 4 for part, value in fields) else 4
        return jnp.concatenate(
            [
                self._features(part, value)
                if is_image(part) and value.ndim <= axes
                else part.encode(value)
                for part, value in fields
            ]
        )

    def _features(self, space: Any, value: Array) -> Float[Array, " 64"]:
        image = jnp.moveaxis(space.encode(value).reshape(space.shape), _sides(space.shape), (0, 1))
        image = image.reshape(*image.shape[:2], -1)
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


def _sides(shape: tuple[int, ...]) -> tuple[int, int]:
    """The axes of the height and the width. All others are channels."""
    if len(shape) == 4:
        first = max((1, 2, 0), key=lambda i: (min(shape[i : i + 2]), shape[i] == shape[i + 1]))
        return first, first + 1
    # The channels come first if that axis is the shorter end, and unlike its neighbour.
    return (1, 2) if len(shape) == 3 and shape[1] != shape[0] < shape[2] else (0, 1)
