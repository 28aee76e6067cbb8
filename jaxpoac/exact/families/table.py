"""The one place where families are registered."""

from typing import Any

from jaxpoac.core.env import Env
from jaxpoac.envs.tasks.battleship import Battleship
from jaxpoac.envs.tasks.rocksample import RockSample
from jaxpoac.exact.families.base import Family
from jaxpoac.exact.families.discrete import DiscreteFamily
from jaxpoac.exact.families.embedded import EmbeddedFamily
from jaxpoac.exact.families.heuristic import BattleshipFamily, RockSampleFamily
from jaxpoac.exact.families.lqg import LQGFamily
from jaxpoac.exact.families.psr import PSRFamily
from jaxpoac.exact.families.sparse import SparseFamily
from jaxpoac.exact.families.tabular import DenseFamily, MazeFamily, TabularFamily
from jaxpoac.models.dynamics import Dynamics
from jaxpoac.models.embedded import Embedded
from jaxpoac.models.lqg import LQG
from jaxpoac.models.maze import Maze
from jaxpoac.models.psr import PSR, SignedTables
from jaxpoac.models.sparse import SparseTabular
from jaxpoac.models.tabular import Tabular

FAMILIES: dict[type, type[Family[Any]]] = {
    Tabular: DenseFamily,
    SparseTabular: SparseFamily,
    Dynamics: TabularFamily,
    PSR: PSRFamily,
    SignedTables: DiscreteFamily,
    LQG: LQGFamily,
    Embedded: EmbeddedFamily,
    Maze: MazeFamily,
    RockSample: RockSampleFamily,
    Battleship: BattleshipFamily,
}


def family_of(model: Env) -> Family[Any]:
    """The answers of `model`, from the family of its nearest registered class."""
    return next((FAMILIES[kind] for kind in type(model).__mro__ if kind in FAMILIES), Family)(model)
