"""The base class of clustering algorithms: choosing k, restarts and the final fit."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from mlcli.algorithms.cluster.lloyd import draw_random_centers, kmeans_plus_plus
from mlcli.core.composition import PipelineModel, chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.deadline import is_past, read_clock, split_time, take_until
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.model import ClusterAssigner
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.core.stored import Stored

# k and the best start are chosen on at most this many rows, or 50 per cluster.
SEARCHED_ROWS = 5000
# The search for k goes to at least the first of these, and on while it has gained of late.
_DEFAULT_K, _MAX_K, _PATIENCE = 8, 20, 3
_MAX_DEV_ROWS = 3000
# After the deadline, rows are assigned for the curve, the sizes, the scores and the verdict.
_SCORING_PASSES = 4


@dataclass(frozen=True, eq=False)
class ClusterCountSearch(Stored):
    """The search for k: the cost and criterion of each, and the candidates, best first."""

    cost: str
    criterion: str
    costs: Array
    scores: Array
    ranking: tuple[int, ...]


@dataclass(frozen=True)
class ClusterModel(ClusterAssigner):
    """A fitted clustering, which assigns each row to a cluster."""

    trials: ClusterCountSearch | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def centers(self) -> Array: ...

    @abstractmethod
    def costs(self, x: Array) -> Array:
        """What the fit lowers, for each row."""

    @abstractmethod
    def reordered(self, order: Array) -> Self: ...

    def cost(self, data: Dataset) -> float:
        return float(np.average(self.costs(data.x), weights=data.weight))

    def sizes(self, data: Dataset) -> Array:
        return np.bincount(self.assign(data.x), data.weight, len(self.centers))


C = TypeVar("C", bound=ClusterModel)
T = TypeVar("T")


@dataclass(frozen=True)
class Clusterer(Learner[PipelineModel], Generic[C]):
    """A clustering algorithm that keeps the best of several restarts, and can choose k."""

    tasks: ClassVar = ("clustering",)
    cost: ClassVar[str]
    # What k is chosen by, and whether more of it is better (1) or worse (-1).
    criterion: ClassVar[tuple[str, int]]

    k: int | None = setting(
        None, "Clusters. auto tries 2 to 20.", low=1, high=2000, tune=(2, 3, 4, 5, 6, 8, 12)
    )
    restarts: int = setting(10, "Starts, of which the best is kept.", low=1, high=1000)
    iterations: int = setting(300, "Maximum rounds from each start.", low=1)
    init: str = setting(
        "k-means++",
        "The starting centres: rows far apart, or any rows.",
        choices=("k-means++", "random"),
    )

    @abstractmethod
    def best_start(self, data: Dataset, k: int, monitor: Monitor) -> tuple[C, C]:
        """Where the best of the restarts began, and where it ended."""

    @abstractmethod
    def start(self, data: Dataset, k: int, monitor: Monitor) -> C: ...

    @abstractmethod
    def rounds(self, data: Dataset, start: C, deadline: float) -> Iterator[tuple[C, float]]:
        """`start` and each improvement on it, with its cost, until there is no more to gain."""

    @abstractmethod
    def estimate_assign_time(self, k: int, width: int) -> float:
        """Estimate the seconds that it takes to assign one row to a cluster."""

    @abstractmethod
    def judge(self, data: Dataset) -> Callable[[C], float]:
        """The criterion on these rows."""

    def with_fast_params(self) -> Self:
        """With settings good enough to tell one k from another."""
        return replace(self, restarts=min(self.restarts, 3))

    def should_restart(self, done: int, since: float, monitor: Monitor) -> bool:
        """Say whether to try another start, after `done` of them from the moment `since` on."""
        if not done:
            return True
        # Running the best start again takes as long as one more.
        wanted = min(2, self.restarts - done + 1) * (read_clock() - since) / done
        return (
            monitor.has_time(wanted)
            and done < self.restarts
            and monitor.advance(done, self.restarts)
        )

    def run_rounds(self, rounds: Iterator[T], most: int, monitor: Monitor) -> T:
        """Return the last of up to `most` rounds that there is time for. The first is the start."""
        return deque(take_until(monitor.deadline, islice(rounds, most), 2), maxlen=1)[0]

    def seeds(self, data: Dataset, k: int, starts: int, monitor: Monitor) -> Array:
        if self.init == "random":
            return draw_random_centers(data.x, data.weights, k, starts, monitor.rng)
        # Rounds gain more than careful seeds do, so half of the time is kept for them.
        deadline = split_time(monitor.deadline, 0.5)
        seeds = kmeans_plus_plus(data.x, data.weights, k, starts, monitor.rng, deadline)
        if is_past(deadline):
            monitor.report_shortcut("The time limit cut the choice of starting centres short.")
        return seeds

    def count_topics(self, data: Dataset) -> int:
        return max(self.k or 2, super().count_topics(data))

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> PipelineModel:
        dev = valid
        if data.weight is not None:
            data = data.take(np.flatnonzero(data.weight))
        if dev is not None:
            dev = dev.sample(_MAX_DEV_ROWS, np.random.default_rng(0))
        each = self.estimate_assign_time(self.k or _DEFAULT_K, data.n_features)
        monitor.reserve_scoring_time(_SCORING_PASSES * each)
        sample, distinct = self._searched_rows(data, monitor.rng)
        trials = None if self.k else self._try_each_k(sample, distinct, monitor)
        k = trials.ranking[0] if trials else self.k or 1
        monitor.best_params.update(k=k)
        if self.restarts == 1:
            start = self.start(sample, k, monitor)
        else:
            # The best start is run again for its curve, or else carried on from the sample.
            began, ended = self.best_start(sample, k, monitor)
            start = began if sample is data and not monitor.timed_out else ended
        model = self._descend(data, dev, start, monitor)
        order = np.argsort(
            -model.sizes(data.sample(self.max_eval_rows, monitor.rng)), kind="stable"
        )
        return chain_models(replace(model.reordered(order), trials=trials))

    def _searched_rows(self, data: Dataset, rng: np.random.Generator) -> tuple[Dataset, int]:
        """A sample that has enough distinct rows, and how many it has."""
        needed, mixer = self.k or 2, rng.normal(size=data.n_features)
        for rows in (data.sample(max(SEARCHED_ROWS, 50 * needed), rng), data):
            x = rows.x[:]
            if (distinct := len(np.unique((x * mixer).sum(axis=1)))) >= needed:
                return rows if isinstance(rows.x, np.ndarray) else replace(rows, x=x), distinct
        raise UserError(
            f"{pluralize(distinct, 'distinct train row')} cannot make {needed:,} clusters.",
            f"Use more rows, or --set k={distinct}.",
        )

    def _try_each_k(self, data: Dataset, distinct: int, monitor: Monitor) -> ClusterCountSearch:
        (criterion, sign), judge, quick = self.criterion, self.judge(data), self.with_fast_params()
        costs, scores, merits = [], [], dict[int, tuple[bool, float]]()
        # Beyond √rows, clusters of a few rows each score well by chance.
        most = min(_MAX_K, distinct, max(2, round(len(data) ** 0.5)))
        for k in range(1, most + 1):
            model = quick.best_start(data, k, monitor)[1]
            costs.append(model.cost(data))
            scores.append(judge(model))
            if k > 1:
                # Setting a few outliers apart from all the rest scores well, and groups nothing.
                divides = bool(model.sizes(data).max() < 0.98 * len(data))
                merits[k] = divides, np.nan_to_num(sign * scores[-1], nan=-np.inf)
                enough = max(_DEFAULT_K, max(merits, key=merits.__getitem__) + _PATIENCE)
                if k >= enough or not monitor.advance(k, most):
                    break
        ranking = tuple(sorted(merits, key=merits.__getitem__, reverse=True))
        if ranking[0] == _MAX_K:
            message = f"The search for k ended at {_MAX_K}, still gaining: try a larger --set k."
            monitor.findings.append(Finding("k_at_limit", message))
        return ClusterCountSearch(self.cost, criterion, np.array(costs), np.array(scores), ranking)

    def _descend(self, data: Dataset, dev: Dataset | None, model: C, monitor: Monitor) -> C:
        monitor.begin(self.cost, "iteration", self.iterations)
        for step, (better, cost) in enumerate(self.rounds(data, model, monitor.deadline)):
            if step > self.iterations:
                return model
            model = better
            if not monitor.record(step, cost, None if dev is None else model.cost(dev)):
                return model
        monitor.history.converged = True
        return model

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "not_converged":
            return [{"iterations": max(300, 3 * self.iterations)}]
        if verdict == "overfitting" and self.k and self.k > 2:
            return [{"k": max(2, self.k // 2)}]
        return []
