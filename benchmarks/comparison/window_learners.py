"""The package's own learners, through their public interface."""

from jaxtyping import PRNGKeyArray

from benchmarks.comparison.training import Trained, Trainer
from jaxpoac.exact.evaluation import value
from jaxpoac.learn.builders.public import provable, ucbvi
from jaxpoac.learn.loop import Learner
from jaxpoac.models.tabular import Tabular
from jaxpoac.policies.tables import TablePolicy


def _train(learner: Learner, key: PRNGKeyArray) -> Trained:
    result = learner.run(key)
    history = result.history
    return Trained(result.policy, result.env_steps, history.env_steps, history.measured_return)


def _judge(model: Tabular, policy: TablePolicy, key: PRNGKeyArray) -> float:
    return float(value(model, policy))


LINEAR = Trainer(provable, _train, _judge)
UCBVI = Trainer(ucbvi, _train, _judge)
