"""What the clustering algorithms share: choosing k, restarts, and the rounds of the final fit."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from mlcli.algorithms.cluster.lloyd import random_centres, spread_centres
from mlcli.core.composition import chained
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, counted
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.core.stored import Stored
from mlcli.preprocessing.lsa import fit_topics
from mlcli.preprocessing.pipeline import transformed
from mlcli.render.blocks import Finding

TOPICS = 12
# k and the best start are chosen on at most this many rows, or 50 per cluster.
SEARCHED_ROWS = 5000
# The search for k goes to at least the first of these, and on while it has gained of late.
_USUAL_K, _MOST_K, _PATIENCE = 8, 20, 3
_MOST_DEV_ROWS = 3000


@dataclass(frozen=True)
class Trials(Stored):
    """The cost and the criterion for each k from 1 up, and those worth choosing, best first."""

    cost: str
    criterion: str
    costs: Array
    scores: Array
    ranking: tuple[int, ...]


@dataclass(frozen=True)
class Clusters(Model):
    """Its one output is each row's cluster."""

    trials: Trials | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def centres(self) -> Array: ...

    @abstractmethod
    def assign(self, x: Array) -> Array: ...

    @abstractmethod
    def costs(self, x: Array) -> Array:
        """What the fit lowers, for each row."""

    @abstractmethod
    def reordered(self, order: Array) -> Self: ...

    def predict(self, x: Array) -> Array:
        return self.assign(x)[:, None]

    def cost(self, data: Dataset) -> float:
        return float(np.average(self.costs(data.x), weights=data.weight))

    def sizes(self, data: Dataset) -> Array:
        return np.bincount(self.assign(data.x), data.weight, len(self.centres))


C = TypeVar("C", bound=Clusters)


@dataclass(frozen=True)
class Clusterer(Learner[Model], Generic[C]):
    tasks: ClassVar = ("clustering",)
    cost: ClassVar[str]
    # What k is chosen by, and whether more of it is better (1) or worse (-1).
    criterion: ClassVar[tuple[str, int]]

    k: int | None = setting(
        None, "Clusters. auto tries 2 to 20.", low=1, high=2000, tune=(2, 3, 4, 5, 6, 8, 12)
    )
    restarts: int = setting(10, "Starts, of which the best is kept.", low=1, high=1000)
    iterations: int = setting(300, "The most rounds from each start.", low=1)
    init: str = setting(
        "k-means++",
        "The starting centres: rows far apart, or any rows.",
        choices=("k-means++", "random"),
    )

    @abstractmethod
    def best_start(self, data: Dataset, k: int, context: FitContext) -> tuple[C, C]:
        """Where the best of the restarts began, and where it ended."""

    @abstractmethod
    def start(self, data: Dataset, k: int, rng: np.random.Generator) -> C: ...

    @abstractmethod
    def rounds(self, data: Dataset, start: C) -> Iterator[tuple[C, float]]:
        """`start` and each improvement on it, with its cost, until there is no more to gain."""

    @abstractmethod
    def judge(self, data: Dataset) -> Callable[[C], float]:
        """The criterion on these rows."""

    def hurried(self) -> Self:
        """With settings good enough to tell one k from another."""
        return replace(self, restarts=min(self.restarts, 3))

    def restarts_again(self, done: int, context: FitContext) -> bool:
        return not done or (done < self.restarts and context.advance(done, self.restarts))

    def seeds(self, data: Dataset, k: int, starts: int, rng: np.random.Generator) -> Array:
        draw = random_centres if self.init == "random" else spread_centres
        return draw(data.x, data.weights, k, starts, rng)

    def fit(self, data: Dataset, context: FitContext) -> Model:
        steps, dev = list[Model](), context.dev
        if data.weight is not None:
            data = data.take(np.flatnonzero(data.weight))
        if dev is not None:
            dev = dev.sample(_MOST_DEV_ROWS, np.random.default_rng(0))
        if len(data.columns_of("word")):
            count = max(self.k or 2, min(TOPICS, len(data) // 5))
            steps.append(topics := fit_topics(data, count, context.rng))
            data, dev = transformed(topics, topics.describe(data.features), data, dev)
        sample, distinct = self._searched_rows(data, context.rng)
        trials = None if self.k else self._try_each_k(sample, distinct, context)
        k = trials.ranking[0] if trials else self.k or 1
        context.choose(k=k)
        if self.restarts == 1:
            start = self.start(sample, k, context.rng)
        else:
            # The best start is run again for its curve, or else carried on from the sample.
            began, ended = self.best_start(sample, k, context)
            start = began if sample is data and not context.timed_out else ended
        model = self._descend(data, dev, start, context)
        order = np.argsort(-model.sizes(data.sample(self.most_scored, context.rng)), kind="stable")
        return chained(*steps, replace(model.reordered(order), trials=trials))

    def _searched_rows(self, data: Dataset, rng: np.random.Generator) -> tuple[Dataset, int]:
        """A sample that has enough distinct rows, and how many it has."""
        needed, mixer = self.k or 2, rng.normal(size=data.width)
        for rows in (data.sample(max(SEARCHED_ROWS, 50 * needed), rng), data):
            x = rows.x[:]
            if (distinct := len(np.unique((x * mixer).sum(axis=1)))) >= needed:
                return rows if isinstance(rows.x, np.ndarray) else replace(rows, x=x), distinct
        raise UserError(
            f"{counted(distinct, 'distinct train row')} cannot make {needed:,} clusters.",
            f"Use more rows, or --set k={distinct}.",
        )

    def _try_each_k(self, data: Dataset, distinct: int, context: FitContext) -> Trials:
        (criterion, sign), judge, quick = self.criterion, self.judge(data), self.hurried()
        costs, scores, merits = [], [], dict[int, tuple[bool, float]]()
        # Beyond √rows, clusters of a few rows each score well by chance.
        most = min(_MOST_K, distinct, max(2, round(len(data) ** 0.5)))
        for k in range(1, most + 1):
            model = quick.best_start(data, k, context)[1]
            costs.append(model.cost(data))
            scores.append(judge(model))
            if k > 1:
                # Setting a few odd rows apart from all the rest scores well, and groups nothing.
                divides = bool(model.sizes(data).max() < 0.98 * len(data))
                merits[k] = divides, np.nan_to_num(sign * scores[-1], nan=-np.inf)
                enough = max(_USUAL_K, max(merits, key=merits.__getitem__) + _PATIENCE)
                if k >= enough or not context.advance(k, most):
                    break
        ranking = tuple(sorted(merits, key=merits.__getitem__, reverse=True))
        if ranking[0] == _MOST_K:
            message = f"The search for k ended at {_MOST_K}, still gaining: try a larger --set k."
            context.findings.append(Finding("k_at_limit", message))
        return Trials(self.cost, criterion, np.array(costs), np.array(scores), ranking)

    def _descend(self, data: Dataset, dev: Dataset | None, model: C, context: FitContext) -> C:
        context.begin(self.cost, "iteration", self.iterations)
        for step, (better, cost) in enumerate(self.rounds(data, model)):
            if step > self.iterations:
                return model
            model = better
            if not context.record(step, cost, None if dev is None else model.cost(dev)):
                return model
        context.curve.converged = True
        return model

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "not_converged":
            return [{"iterations": max(300, 3 * self.iterations)}]
        if verdict == "overfitting" and self.k and self.k > 2:
            return [{"k": max(2, self.k // 2)}]
        return []
