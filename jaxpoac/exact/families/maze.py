"""Mazes, which answer through their tables."""

from jaxpoac.exact.families.tabular import DenseFamily
from jaxpoac.models.maze import Maze


class MazeFamily(DenseFamily):
    def __init__(self, maze: Maze) -> None:
        super().__init__(maze.tabular())
