"""pobax's T-maze, RockSample and Battleship, through `from_gymnax`.

Install it with `pip install --no-deps pobax==0.0.1`. Import this file as `benchmarks.pobax`.
"""

import importlib
import importlib.util
import sys
import types
from pathlib import Path

import jax

import jaxpoac

NAMES = ("tmaze", "rocksample", "battleship")


def make(name: str, seed: int = 0, size: int = 11):
    """T-maze 10, RockSample of size 11 or 15 on the map that `seed` draws, or Battleship 10."""
    env = original(name, seed, size)
    if name != "battleship":
        return jaxpoac.from_gymnax(env, horizon=1000, discount=0.99 if size == 11 else 0.999)
    # As in pobax's own agents, the mask limits the actions and is not an input.
    return jaxpoac.from_gymnax(env, horizon=100, action_mask=_untried, hide=range(1, 101))


def original(name: str, seed: int = 0, size: int = 11):
    """pobax's own object."""
    if name not in NAMES:
        raise ValueError(f"name must be one of {NAMES}, not {name!r}.")
    root = _stand_in_packages()
    module = importlib.import_module(f"pobax.envs.jax.{name}")
    if name == "rocksample":
        settings = root / "envs" / "configs" / f"rocksample_{size}_{size}_config.json"
        return module.RockSample(jax.random.key(seed), settings)
    return module.TMaze(hallway_length=10) if name == "tmaze" else module.Battleship()


def _untried(observation):
    return observation[1:] > 0


def _stand_in_packages() -> Path:
    """The package imports every simulator that it supports. Empty ones reach just these files."""
    if "pobax.envs" not in sys.modules:
        if (found := importlib.util.find_spec("pobax")) is None:
            raise SystemExit("This needs pobax: pip install --no-deps pobax==0.0.1")
        root = Path(found.submodule_search_locations[0])
        for name in ("pobax", "pobax.envs", "pobax.envs.jax", "pobax.envs.wrappers"):
            _module(name, __path__=[str(root.joinpath(*name.split(".")[1:]))])
        _module("definitions", ROOT_DIR=str(root.parent))
        from gymnax.wrappers.purerl import GymnaxWrapper

        _module("pobax.envs.wrappers.gymnax", GymnaxWrapper=GymnaxWrapper)
    return Path(sys.modules["pobax"].__path__[0])


def _module(name: str, **attributes) -> None:
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(attributes)
