"""Played episodes as an `.npz` file, which `numpy.load` reads."""

from jaxpoac.core.pytrees import named_leaves
from jaxpoac.exact.episodes import PlayedEpisodes
from jaxpoac.formats import archives
from jaxpoac.formats.files import PathLike


def save_episodes(
    episodes: PlayedEpisodes, discount: float, path: PathLike, *, overwrite: bool
) -> None:
    """Each array goes by its path, as in `observations/action_mask`."""
    arrays = {"kind": "episodes", **named_leaves(episodes), "discount": discount}
    archives.write_arrays(path, arrays, overwrite=overwrite)
