"""Which method a run gets, and what it is called."""

import dataclasses
import logging
import re
from pathlib import Path

import pytest

import jaxpoac
from jaxpoac import InputError
from jaxpoac.core.settings import defaults_of
from jaxpoac.runs import methods
from jaxpoac.runs.experiment import Saved, Settings
from jaxpoac.runs.identity import identity
from jaxpoac.runs.methods import prepare

TIGER = str(Path(__file__).parents[1] / "fixtures" / "format-2" / "tiger.POMDP")


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        (Settings("lock:horizon=20"), "provable"),
        (Settings("rich-lock"), "provable"),
        (Settings("rocksample"), "actor-critic"),
        (Settings("rich-lock:horizon=200"), "actor-critic"),
        (Settings("rich-lock:horizon=200", method="provable"), "provable"),
        (Settings("lock", gamma=0.9), "actor-critic"),
        (Settings("lock", memory="gru"), "actor-critic"),
        (Settings(TIGER, horizon=20), "actor-critic"),
        (Settings(TIGER, horizon=20, steps=10_000), "actor-critic"),
        (Settings(TIGER, horizon=20, memory=0), "provable"),
        (Settings(TIGER, horizon=4, steps=2000), "provable"),
    ],
)
def test_the_commands_choose_a_method(settings, method):
    assert prepare(settings).settings.method == method


def test_saved_work_keeps_its_method_and_its_parts():
    settings = Settings(TIGER, horizon=20)
    assert (
        prepare(settings, Saved(lambda own: own.settings.method == "provable")).settings.memory == 0
    )
    assert (
        prepare(settings, Saved(lambda own: own.settings.attention == "off")).settings.attention
        == "off"
    )
    assert prepare(settings, Saved(lambda own: False)).settings.attention == "on"


def test_only_the_method_that_runs_warns(caplog):
    methods._say_once.cache_clear()
    with caplog.at_level(logging.WARNING, "jaxpoac"):
        # PROVABLE would have one round, and none in which to measure.
        prepare(Settings("lock:horizon=1000", steps=90_000))
    assert [message.partition(",")[0] for message in caplog.messages] == [
        "Using the method actor-critic"
    ]


@pytest.mark.parametrize("build", [jaxpoac.provable, jaxpoac.actor_critic])
def test_a_refusal_advises_no_budget_past_the_limit(build):
    with pytest.raises(InputError, match=r"[Ll]ower .*`batch`") as refusal:
        build(jaxpoac.load("lock:horizon=300"), batch=8_000_000)
    assert not re.search("Raise `steps`", str(refusal.value))


@pytest.mark.parametrize("method", ["actor-critic", "ppo"])
def test_a_setting_at_its_default_does_not_enter_a_runs_name(method):
    usual = prepare(Settings("tiger", method=method, attention="off"))
    assert not identity(usual).keys() & defaults_of(method).keys()
    assert usual.settings.gae_lambda == defaults_of(method)["gae_lambda"]
    assert identity(usual.having(gae_lambda=0.5))["gae_lambda"] == 0.5


def test_a_batch_that_the_actor_critic_refuses_does_not_choose_a_method_without_memory():
    with pytest.raises(InputError, match="must divide"):
        prepare(Settings(TIGER, horizon=20, batch=50))


def test_saved_work_that_read_frames_flat_keeps_doing_so(tmp_path):
    (tmp_path / "frames.py").write_text(
        "import jax.numpy as jnp, jaxpoac\n"
        "seen = jnp.zeros((2, 6, 6, 3))\n"
        "def make(): return jaxpoac.make_env(lambda key: (0, seen), lambda *_: (0, seen, 0.0),"
        " horizon=2, actions=2, observations=seen.shape)"
    )
    settings = Settings(f"python:{tmp_path}/frames.py:make")
    name = identity(prepare(dataclasses.replace(settings, encoder="flat")))
    assert prepare(settings).settings.encoder == "conv"
    assert identity(prepare(settings, Saved(lambda own: identity(own) == name))) == name
