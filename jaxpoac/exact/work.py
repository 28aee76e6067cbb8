"""A cap on work that is counted, not timed, so that every machine gives the same answer."""

import dataclasses


class TooMuchWork(Exception):
    """The next piece of work would pass the cap."""


@dataclasses.dataclass
class WorkLimit:
    """Work left, in passes over one array entry."""

    left: float

    def spend(self, work: float) -> None:
        if work > self.left:
            raise TooMuchWork
        self.left -= work


def product_work(rows: int, inner: int, columns: int) -> float:
    """The work of a matrix product and one pass over its result, with the calls' overhead."""
    return 20_000 + rows * columns * (2 + inner / 16)
