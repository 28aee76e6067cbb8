"""The ways to play rounds. `learn`, `sweep` and `profile` meet each as an `Engine`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxpoac.envs.gymnasium import GymnasiumEnv
from jaxpoac.learn.loop import Learner
from jaxpoac.runs.batch import Batch, CompiledBatch
from jaxpoac.runs.layout import Layout, lay_out
from jaxpoac.runs.sharded import ShardedBatch, lay_out_sharded
from jaxpoac.runs.stepped import SteppedBatch, SteppedTimer, lay_out_stepped
from jaxpoac.runs.timers import CompiledTimer, Timer


class Engine(NamedTuple):
    lay_out: Callable[..., Layout]
    batch: Callable[[Layout, Sequence[Learner], Sequence[int]], Batch]
    timer: Callable[[Learner, int], Timer]


_COMPILED = Engine(lay_out, CompiledBatch, CompiledTimer)
_SHARDED = Engine(lay_out_sharded, ShardedBatch, CompiledTimer)
_STEPPED = Engine(lay_out_stepped, SteppedBatch, SteppedTimer)


def engine_for(learner: Learner) -> Engine:
    if isinstance(learner.env, GymnasiumEnv):
        return _STEPPED
    return _SHARDED if learner.devices.members else _COMPILED
