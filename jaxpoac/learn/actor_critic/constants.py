"""The numbers that the actor-critic and PPO were tuned by, besides their settings."""

import dataclasses
from typing import Any

import jax

from jaxpoac.core.checks import checked_number
from jaxpoac.core.errors import InputError, check_count
from jaxpoac.core.pytrees import pytree_dataclass

_LARGEST_SIZE = 1024


def _real(default: float, high: float = 1e6, positive: bool = False) -> Any:
    return dataclasses.field(default=default, metadata={"high": high, "positive": positive})


def _share(default: float, positive: bool = False) -> Any:
    return _real(default, 1, positive)


def _size(default: float) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@pytree_dataclass
class Constants:
    """Give one to `actor_critic` or `ppo` as `constants`. The real numbers may be traced,
    but for `replayed_share`.

    Attributes:
        fading: The share of each running statistic that a round replaces, at most.
        several: A statistic of rewards rests on at least so many of them, and so many episodes.
        baseline_samples: How many rewards of each step its baseline follows.
        ordinary_episodes: The greedy head's ordinary size of reward is passed once in so many.
        ordinary_share: Or, where rewards are sparse, it is reached by this share of them.
        ordinary_steps: The optimistic head's is passed once in so many steps.
        peak_share: The unit of reward is at least this share of the largest treated one.
        rare_rate: The step size of the model of rare rewards.
        rare_events: How many rewards of each class that model remembers.
        rare_chance: A class is not rare if the model gave its rewards this chance.
        lucky_share: A class is rare in the comparison too if fewer than this share of steps met it.
        rare_floor: A chance counts as none below this share of what they were given.
        short_gamma: The discount before cooling, if the task's is higher.
        drop_rate: The actor-critic drops an episode at the discount's rate, up to this.
        cools_from: The share of the run at which cooling begins.
        cools_by: The share at which it ends.
        last_entropy: The entropy's weight after cooling, in `entropy_coef`.
        optimistic_entropy: The optimistic head's before cooling, likewise.
        curious_entropy: The curious head's throughout, likewise.
        entropy_steps: In longer episodes, the other two heads' falls with the root of the length.
        forgiveness: The share of each loss that the optimistic head ignores, at most.
        staying_pay: What an explorer earns for a step that does not end its episode.
        bonus_deviation: The deviation of the curious head's bonus.
        bonus_floor: The bonus is divided by its deviation, plus this share of its mean.
        bonus_clip: It is then clipped at this.
        bonus_features: An observation is projected to at most so many numbers for the bonus.
        bonus_steps: Steps that lie so far apart share an ellipse.
        static_limit: The ratio of variances, and the deviations, that static does not reach.
        discovery: An elliptical bonus above this is the curious head's progress.
        optimistic_claim: The optimistic head's claim on the environments. The greedy head's is 1.
        curious_floor: The curious head's.
        curious_claim: What progress adds to that. It doubles the other two.
        probing_share: The share of the greedy head's environments that probe.
        probed_chance: Below this, a probe lowers its action's chance only in proportion to it.
        earlier_span: The share of the rounds so far whose episodes are the earlier ones.
        recent_span: The share of that span whose episodes are the recent ones.
        convincing: The standard errors by which recent episodes must lead.
        least_progress: The deviations of the return by which they must lead the earlier ones.
        kept_episodes: How many of the best are kept for replay.
        replayed_share: The replay's steps, as a share of a round's.
        luck_margin: An explorer's step is copied if it beats the value by so many deviations.
        most_surplus: The greatest weight of a step in self-imitation.
        imitated_value: The weight with which self-imitation raises the value.
        advantage_floor: What the actor-critic adds to the deviation that divides its advantages
            and its values' errors. At 0, as in `ppo`, those errors are not divided.
        last_rate: The last step size, as a share of the first.

    Examples:
        >>> env = jaxpoac.load("ending-t-maze:length=4,horizon=50")
        >>> bolder = jaxpoac.Constants(curious_claim=8.0)
        >>> float(jaxpoac.actor_critic(env, constants=bolder).search.constants.curious_claim)
        8.0
    """

    fading: Any = _share(0.1, positive=True)
    several: Any = _real(3.0, positive=True)
    baseline_samples: int = _size(16)
    ordinary_episodes: Any = _real(5.0, positive=True)
    ordinary_share: Any = _share(2 / 3, positive=True)
    ordinary_steps: Any = _real(2.0, positive=True)
    peak_share: Any = _share(0.3, positive=True)
    rare_rate: Any = _real(0.35)
    rare_events: Any = _real(32.0, positive=True)
    rare_chance: Any = _share(0.25, positive=True)
    lucky_share: Any = _share(0.01)
    rare_floor: Any = _share(0.25)

    short_gamma: Any = _share(0.99)
    drop_rate: Any = _real(0.05, 0.5)
    cools_from: Any = _share(0.35)
    cools_by: Any = _share(0.9)
    last_entropy: Any = _real(0.3)
    optimistic_entropy: Any = _real(10.0)
    curious_entropy: Any = _real(3.0)
    entropy_steps: Any = _real(20.0, positive=True)
    forgiveness: Any = _share(0.8)
    staying_pay: Any = _real(0.03)

    bonus_deviation: Any = _real(0.3)
    bonus_floor: Any = _real(0.1)
    bonus_clip: Any = _real(10.0)
    bonus_features: int = _size(16)
    bonus_steps: int = _size(128)
    static_limit: Any = _real(3.0)
    discovery: Any = _real(0.1)

    optimistic_claim: Any = _real(1.3)
    curious_floor: Any = _real(0.3)
    curious_claim: Any = _real(4.0)
    probing_share: Any = _share(0.5)
    probed_chance: Any = _share(0.1, positive=True)
    earlier_span: Any = _share(0.5)
    recent_span: Any = _share(0.25, positive=True)
    convincing: Any = _real(2.5)
    least_progress: Any = _real(0.1)

    kept_episodes: int = _size(16)
    replayed_share: float = _size(1 / 16)
    luck_margin: Any = _real(2.0)
    most_surplus: Any = _real(3.0)
    imitated_value: Any = _real(0.2)

    advantage_floor: Any = _real(0.05)
    last_rate: Any = _share(0.05)


def checked_constants(given: Any) -> Constants:
    given = Constants() if given is None else given
    if not isinstance(given, Constants):
        raise InputError(f"constants must be a jaxpoac.Constants, not {given!r}.")

    def checked(field: dataclasses.Field) -> Any:
        name, value = f"`constants.{field.name}`", getattr(given, field.name)
        if "static" not in field.metadata:
            return checked_number(name, value, **field.metadata)
        if field.type is int:
            return check_count(name, value, 1, _LARGEST_SIZE)
        if isinstance(value, jax.core.Tracer):
            raise InputError(f"{name} sets a size, so it cannot be traced.")
        checked_number(name, value, 1, False)
        return float(value)

    return Constants(**{field.name: checked(field) for field in dataclasses.fields(given)})
