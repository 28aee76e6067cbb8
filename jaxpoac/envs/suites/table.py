"""`SUITE:ID:option=value,...`. To add a suite, write its file and list it here."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterator
from typing import Any

import jax

from jaxpoac.core.errors import InputError
from jaxpoac.envs.base.libraries import building, default_settings
from jaxpoac.envs.base.options import call_options, split_options
from jaxpoac.envs.suites import brax, craftax, jumanji, navix, pgx, xminigrid
from jaxpoac.envs.suites.base import SuiteEnv, TracedGame, named, suite_env, traced
from jaxpoac.envs.wrappers.hiding import parse_coordinates

SUITES = {
    "brax": brax.SUITE,
    "craftax": craftax.SUITE,
    "jumanji": jumanji.SUITE,
    "navix": navix.SUITE,
    "pgx": pgx.SUITE,
    "xminigrid": xminigrid.SUITE,
}
_ADAPTER_OPTIONS = {"horizon": int, "discount": float, "hide": str}


@dataclasses.dataclass(frozen=True)
class _Named:
    suite: str
    name: str
    options: tuple[tuple[str, Any], ...]

    def __call__(self, horizon: int | None) -> TracedGame:
        """A horizon past the suite's own time limit raises it, and past the user's is refused."""
        suite, usual = SUITES[self.suite], _made(self)
        option, limit = suite.limit_option, usual.game.limit
        if option is None or limit is None or horizon in (None, limit):
            return usual
        if horizon < limit and not suite.limit_follows_horizon:
            return usual
        if horizon > limit and option in dict(self.options):
            raise InputError(
                f"The horizon is {horizon:,}, but this environment's {option} was set to "
                f"{limit:,}, which ends every episode sooner. Raise that limit, or lower `horizon`."
            )
        options = tuple(sorted((dict(self.options) | {option: horizon}).items()))
        return _made(dataclasses.replace(self, options=options))


def load_suite(suite: str, text: str, horizon: int | None = None) -> SuiteEnv:
    """An option is the adapter's, or else goes to the suite."""
    source, adapter = _parse(suite, text, horizon)
    adapter |= {"hide": parse_coordinates(adapter["hide"])} if "hide" in adapter else {}
    return suite_env(source, source.name, **adapter)


def suite_identity(suite: str, text: str, horizon: int | None) -> tuple[str, dict[str, Any]]:
    source, adapter = _parse(suite, text, horizon)
    return f"{suite}:{source.name}", dict(source.options) | adapter


def _parse(suite: str, text: str, horizon: int | None) -> tuple[_Named, dict[str, Any]]:
    typed, options = split_options(text)
    with _setting_up():
        name = named(f"{suite} environment", typed.removesuffix(":"), SUITES[suite].names())
    own, adapter = call_options(options, lambda **_: None, _ADAPTER_OPTIONS, name, horizon)
    return _Named(suite, name, tuple(sorted(own.items()))), adapter


@functools.cache
def _made(source: _Named) -> TracedGame:
    options = ",".join(f"{name}={value}" for name, value in source.options)
    text = f"{source.name}:{options}".removesuffix(":")
    with _setting_up(), building(source.suite, text):
        game = SUITES[source.suite].make(source.name, **dict(source.options))
    with contextlib.redirect_stdout(sys.stderr):
        return traced(game, text)


@contextlib.contextmanager
def _setting_up() -> Iterator[None]:
    """Suites make constant arrays as they load, and print notices that would spoil JSON output."""
    with default_settings(), jax.ensure_compile_time_eval(), contextlib.redirect_stdout(sys.stderr):
        yield
