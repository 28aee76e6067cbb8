"""The ways to play rounds. `learn` and `sweep` meet each as an `Engine`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxpoac.envs.gymnasium.env import GymnasiumEnv
from jaxpoac.learn.loop import Learner
from jaxpoac.runs.engines.batch import Batch, CompiledBatch
from jaxpoac.runs.engines.layout import Layout, lay_out, lay_out_sharded, lay_out_stepped
from jaxpoac.runs.engines.sharded import ShardedBatch
from jaxpoac.runs.engines.stepped import SteppedBatch


class Engine(NamedTuple):
    lay_out: Callable[..., Layout]
    batch: Callable[[Layout, Sequence[Learner], Sequence[int]], Batch]


_COMPILED = Engine(lay_out, CompiledBatch)
_SHARDED = Engine(lay_out_sharded, ShardedBatch)
_STEPPED = Engine(lay_out_stepped, SteppedBatch)


def engine_for(learner: Learner) -> Engine:
    if isinstance(learner.env, GymnasiumEnv):
        return _STEPPED
    return _SHARDED if learner.devices.members else _COMPILED
