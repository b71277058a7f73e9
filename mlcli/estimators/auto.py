"""The estimators that run `compare`, and keep its winner."""

from dataclasses import replace
from typing import Any

from mlcli.core import registry
from mlcli.core.dataset import Dataset
from mlcli.core.fitting import FitContext
from mlcli.core.learner import Learner
from mlcli.engines.costs import check_target_values
from mlcli.estimators.base import Estimator
from mlcli.estimators.parameters import EstimatorT, add_parameters
from mlcli.estimators.supervised import Classifier, Regressor
from mlcli.model_selection.session import Session
from mlcli.preprocessing.class_weight import ClassWeighting
from mlcli.tasks.table_splits import split_dataset
from mlcli.workflows.candidates import create_named_learners
from mlcli.workflows.compare import rank_algorithms
from mlcli.workflows.config import Config
from mlcli.workflows.load_data import check_metric


def _add_compare_options(estimator: EstimatorT) -> EstimatorT:
    estimator.options = (*estimator.options, "algorithms", "params", "metric", "cv")
    return add_parameters(estimator, {})


class _Comparison(Estimator):
    """Ranks the algorithms on a dev part of the rows, and refits the winner to all of them."""

    def _make_learner(self) -> Learner[Any]:
        """Stand in for the algorithms, which all take the same rows as the default."""
        return registry.create(registry.DEFAULT)

    def _fit_model(self, data: Dataset, config: Config, session: Session) -> None:
        create_named_learners(config)
        if config.class_weight:
            # Unweighted dev rows would favour whichever algorithm heeds the weights least.
            data = ClassWeighting(config.class_weight).fit(data, FitContext()).train
            config = replace(config, class_weight=None)
        spec = config.to_run_spec()
        if spec.cost:
            check_target_values(spec.cost, data.y, "y")
            data = replace(data, targets=(replace(data.targets[0], cost=spec.cost),))
        splits = split_dataset(data, spec)
        check_metric(splits)
        self.leaderboard_ = rank_algorithms(splits, config, session)
        self.model_, self.best_algorithm_ = (
            self.leaderboard_.model.fitted.pipeline,
            self.leaderboard_.best,
        )


@_add_compare_options
class AutoClassifier(_Comparison, Classifier):
    """Compare the classification algorithms and their blend, and keep the best.

    After fitting, `leaderboard_` is the `mlcli.Leaderboard`, and `best_algorithm_` its winner.
    """


@_add_compare_options
class AutoRegressor(_Comparison, Regressor):
    """Compare the regression algorithms and their blend, and keep the best.

    After fitting, `leaderboard_` is the `mlcli.Leaderboard`, and `best_algorithm_` its winner.
    """
