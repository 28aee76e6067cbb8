"""Tasks too large to solve, whose reference is the measured value of a rule of thumb."""

from jaxpoac.core.env import Env, horizon_of
from jaxpoac.envs.tasks.battleship import Battleship
from jaxpoac.envs.tasks.heuristics import LikeliestCell, NearestRock
from jaxpoac.envs.tasks.rocksample import RockSample
from jaxpoac.exact.families.base import Family, Model
from jaxpoac.exact.simulation import simulated_value
from jaxpoac.policies.base import Policy

_MOST_EPISODES, _MOST_WORK = 4096, 2**25


class HeuristicFamily(Family[Model]):
    def reference_name(self, memory: int) -> str:
        return "Heuristic that knows the rules"


class RockSampleFamily(HeuristicFamily[RockSample]):
    def reference_value(self, memory: int, only_if_quick: bool) -> float:
        return _measured(self.model, NearestRock(self.model), self.model.rocks)


class BattleshipFamily(HeuristicFamily[Battleship]):
    def reference_value(self, memory: int, only_if_quick: bool) -> float:
        return _measured(self.model, LikeliestCell(self.model), self.model.size**2)


def _measured(env: Env, policy: Policy, work_per_step: int) -> float:
    episodes = min(max(_MOST_WORK // (horizon_of(env) * work_per_step), 64), _MOST_EPISODES)
    return simulated_value(env, policy, episodes=episodes).value
