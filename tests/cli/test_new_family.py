"""A family that the package has never seen works everywhere after one registration."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac import InputError, exact
from jaxpoac.core.env import Env
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.exact.ascent import MemoryOptimum
from jaxpoac.exact.families.base import Diagnosis, Family, FileForm
from jaxpoac.exact.families.table import FAMILIES
from jaxpoac.exact.planning import Optimum
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.tables import TablePolicy

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytree_dataclass
class Levers(Env):
    """Each lever pays its prize, and nothing is ever seen."""

    prizes: np.ndarray
    discount: float = 1.0
    horizon: int | None = static(default=None)

    observations = 1

    @property
    def actions(self):
        return self.prizes.shape[-1]

    def reset(self, key):
        return jnp.int32(0), jnp.int32(0)

    def step(self, key, state, action):
        return state, state, jnp.asarray(self.prizes, jnp.float32)[action]


class LeverFamily(Family[Levers]):
    file_form = FileForm(("prizes",), Levers)

    def value(self, policy):
        return self._total(np.asarray(policy.probs)[:, 0] @ self.model.prizes)

    def uniform_value(self):
        return self._total(self.model.prizes.mean())

    def optimal_value(self, effort):
        return Optimum(self._total(self.model.prizes.max()), "the best lever")

    def best_memory_policy(self, memory, **search):
        model = self.model
        probs = np.eye(model.actions)[np.full((model.horizon, 1), model.prizes.argmax())]
        policy = TablePolicy(probs, Windows(1, model.actions, 0))
        return MemoryOptimum(policy, self.value(policy), True, "the best lever")

    def diagnose(self):
        spread = float(np.ptp(self.model.prizes))
        return Diagnosis({"spread": spread}, {"Levers": [("Use", "`memory=0`")]})

    def _total(self, rewards):
        return float(np.sum(rewards * self.model.discount ** np.arange(self.model.horizon)))


LEVERS = Levers(np.array([0.0, 1.0, 0.5]), discount=0.5, horizon=3)
BEST, UNIFORM = 1.75, 0.875


@pytest.fixture
def path(monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, Levers, LeverFamily)
    jaxpoac.save_model(LEVERS, tmp_path / "levers.npz")
    return tmp_path / "levers.npz"


def test_before_its_registration_it_has_no_answers(tmp_path):
    with pytest.raises(InputError, match="Levers has no exact values"):
        exact.uniform_value(LEVERS)
    with pytest.raises(InputError, match="Levers cannot be saved"):
        jaxpoac.save_model(LEVERS, tmp_path / "levers.npz")


def test_the_public_functions_reach_it(path):
    model = jaxpoac.load(path)
    assert (exact.uniform_value(model), exact.optimal_value(model).value) == (UNIFORM, BEST)
    assert exact.value(model, exact.best_memory_policy(model, 0).policy) == BEST
    assert exact.optimal_value(jaxpoac.load(path, horizon=2)).value == 1.5


def test_what_it_leaves_out_is_refused(path, say):
    with pytest.raises(InputError, match="Levers has no variants"):
        exact.model_variants(LEVERS)
    with pytest.raises(InputError, match=r"cannot hold this Levers. Use \.npz"):
        jaxpoac.save_model(LEVERS, path.with_suffix(".POMDP"))
    np.savez(path.with_name("typo.npz"), Prizes=[1])
    with pytest.raises(InputError, match="Did you mean 'prizes'"):
        jaxpoac.load(path.with_name("typo.npz"))
    status, _, error = say("geometry", path)
    assert status == 2 and "need a model's tables" in error


def test_the_commands_reach_it(path, ask, say):
    facts = ask("inspect", path)
    assert (facts["actions"], facts["discount"], facts["spread"]) == (3, 0.5, 1)
    assert "--memory 0" in say("inspect", path)[1]
    assert ask("solve", path)["optimal_value"] == BEST
    assert ask("solve", path, "--memory", 0)["memory_value"] == BEST
    run = path.with_name("run")
    learnt = ask("learn", path, "--method", "ucbvi", "--steps", "30k", "--out", run)
    assert (learnt["uniform_value"], learnt["reference_value"]) == (UNIFORM, BEST)
    assert learnt["value_is_exact"] and learnt["value"] == BEST
    evaluated = ask("evaluate", path, run)
    assert (evaluated["value"], evaluated["standard_error"]) == (BEST, None)
