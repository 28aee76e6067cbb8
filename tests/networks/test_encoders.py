import jax
import numpy as np
import pytest

import jaxpoac
from jaxpoac.core.foreign_spaces import convert_space
from jaxpoac.core.spaces import Box
from jaxpoac.networks.encoders import ConvEncoder, has_image


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (Box((84, 84, 3), pixels=True), 64),
        (Box((4, 84, 84)), 64),
        (Box((3, 60, 80)), 64),
        (Box((4, 84, 84, 1), pixels=True), 64),
        (convert_space({"image": (7, 7, 3), "stack": (2, 5, 5, 1)}), 114),
        (Box((210, 5), pixels=True), 64),
        (convert_space({"image": (7, 7, 3), "heading": 4}), 68),
    ],
)
def test_an_image_of_any_layout_becomes_features(space, size):
    found = jax.eval_shape(ConvEncoder(space).init_with_output, jax.random.key(0), space.blank())
    assert has_image(space) and found[0].shape == (size,)


@pytest.mark.parametrize("shape", [(100,), (20, 20), (3, 3, 8), (4, 3, 3, 8)])
def test_other_boxes_are_no_images(shape):
    assert not has_image(Box(shape))


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2), (1, 2, 0, 3)])
def test_stacked_frames_are_read_as_channels(axes):
    frames = np.random.default_rng(0).random((2, 9, 10, 3))
    found, wanted = (
        jax.jit(ConvEncoder(Box(x.shape)).init_with_output)(jax.random.key(0), x)[0]
        for x in (frames.transpose(axes), np.concatenate(frames, axis=-1))
    )
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_the_images_own_scale_does_not_matter():
    encoder, image = ConvEncoder(Box((6, 6, 2))), np.random.default_rng(0).random((6, 6, 2))
    features = jax.jit(lambda image: encoder.init_with_output(jax.random.key(0), image)[0])
    np.testing.assert_allclose(features(255 * image), features(image), atol=1e-4)


@pytest.mark.parametrize(("actions", "encoder"), [(36, "flat"), (6, "conv")])
def test_a_board_is_left_to_the_records(actions, encoder):
    env = jaxpoac.outside_env(horizon=9, actions=actions, observations=(6, 6, 2))
    assert jaxpoac.actor_critic(env).search.parts.encoder == encoder


def test_a_stack_of_colour_frames_gets_a_batch_that_fits():
    frames = Box((4, 84, 84, 3), (0,), (255,), pixels=True)
    learner = jaxpoac.ppo(jaxpoac.outside_env(horizon=9, actions=2, observations=frames))
    assert (learner.search.parts.encoder, learner.batch) == ("conv", 8)
