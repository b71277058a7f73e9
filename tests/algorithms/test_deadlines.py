"""Every algorithm ends soon after its deadline, by a fake clock that counts function calls."""

import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tables import ALGORITHM_CASES, dataset, mixed_frame, write, write_mixed

import mlcli as library
from mlcli.core import deadline, parallel, registry
from mlcli.core.errors import TimedOut
from mlcli.core.fitting import FitContext
from mlcli.core.monitor import Monitor
from mlcli.engines.linear import principal_axes
from mlcli.engines.subspace import iterate_leading_axes
from mlcli.metrics import clustering
from mlcli.model_selection.session import Session
from mlcli.preprocessing.pipeline import Pipeline
from mlcli.tasks import get_task
from mlcli.tasks.rules.eclat import find_frequent_itemsets
from mlcli.tasks.rules.rule_set import derive_rules
from mlcli.tasks.rules.transactions import ItemVocabulary, Transactions
from mlcli.workflows.candidates import explain_skipping
from mlcli.workflows.config import Config
from mlcli.workflows.load_data import load_splits

CALL_SECONDS, LIMIT, OVERRUN = 1e-5, 0.2, 1.0
_DESCENT = {"solver": "sgd", "batch_size": 1, "epochs": 10**6}
_EPOCHS = {"epochs": 10**6, "batch_size": 1, "early_stopping": False}
# For each algorithm, settings that take far longer than the limit. None if it has no steps to stop.
SLOW_SETTINGS = {
    "linear-regression": _DESCENT,
    "logistic-regression": _DESCENT,
    "ordinal-regression": _DESCENT,
    "naive-bayes": None,
    "knn": None,
    "svm": {},
    "decision-tree": None,
    "random-forest": {"trees": 10**4},
    "extra-trees": {"trees": 10**4},
    "gaussian-process": {"iterations": 10**4, "batch_size": 20},
    "bagging": {"trees": 1000, "base": "neural-network"},
    "adaboost": {"trees": 10**4, "early_stopping": False},
    "gradient-boosting": {"trees": 10**5, "early_stopping": False},
    "ensemble": {},
    "neural-network": _EPOCHS,
    "autoencoder": _EPOCHS,
    "kmeans": {"k": 200, "restarts": 1000},
    "gaussian-mixture": {"k": 200, "restarts": 1000},
    "pca": None,
    "association-rules": {},
    "gaussian-anomaly": None,
    "isolation-forest": {"trees": 3000},
    "self-training": {"rounds": 1000},
    "generative-mixture": {"iterations": 10**6},
    "transductive-svm": {},
    "q-learning": {"episodes": 10**9},
    "dqn": {"episodes": 10**9},
}


class Clock:
    """A clock that moves when it is set and, once started, with every function call."""

    def __init__(self):
        self.now = 0.0

    def count_call(self, frame, event, argument):
        if event in ("call", "c_call"):
            self.now += CALL_SECONDS


@pytest.fixture
def clock(monkeypatch):
    fake = Clock()
    monkeypatch.setattr(deadline, "monotonic", lambda: fake.now)
    monkeypatch.setattr(deadline, "GRACE_SECONDS", 0.5)
    return fake


@pytest.fixture
def run_clock(clock, monkeypatch):
    """Call a function while the clock counts its calls, and those of its pool."""

    def start_worker():
        parallel._state.in_worker = True
        sys.setprofile(clock.count_call)

    def run(work):
        with ThreadPoolExecutor(1, initializer=start_worker) as pool, parallel.limit_threads(1):
            monkeypatch.setattr(parallel, "get_pool", lambda: pool)
            previous = sys.getprofile()
            sys.setprofile(clock.count_call)
            try:
                return work()
            finally:
                sys.setprofile(previous)

    return run


def write_input(name, target):
    """Write what the algorithm learns from, and return the options that name it."""
    learner = registry.get_learner_type(name)
    if "reinforcement" in learner.tasks:
        return {"data": write("S,.,.\n.,.,G\n")}
    if "rules" in learner.tasks:
        held = np.random.default_rng(0).random((2000, 400)) < 0.3
        lines = (",".join(f"item{i}" for i in np.flatnonzero(row)) for row in held)
        return {"data": write("\n".join(lines))}
    if learner.is_semi_supervised:
        frame = mixed_frame(900)[["a", "b", "c", "colour", target]].astype({target: str})
        frame.loc[::2, target] = ""
        return {"data": write(frame), "target": (target,)}
    return {"data": write_mixed(target, 900), "target": (target,) if target else ()}


def list_cases():
    others = [name for name in registry.ALGORITHMS if name not in dict(ALGORITHM_CASES)]
    return [case for case in ALGORITHM_CASES if case[1] != "pair"] + [(n, None) for n in others]


@pytest.mark.parametrize(("name", "target"), list_cases())
def test_a_fit_and_its_scoring_end_soon_after_the_deadline(clock, run_clock, name, target):
    settings = SLOW_SETTINGS[name]
    learner = registry.create(name, settings)
    config = Config(**write_input(name, target), algorithm=name)
    splits = load_splits(config, [learner], Session())

    def fit(seconds):
        context = FitContext.from_seed(0, clock.now + seconds)
        return get_task(splits.task).fit(splits, learner, context)

    # A fit without any time still gives a model, and loads the code that the clock must not count.
    assert fit(-1).metrics
    with deadline.enforce_time_limit(LIMIT):
        # Handed over, it stays on this thread, where only its own checks can stop it.
        run = run_clock(lambda: deadline.hand_over(lambda: fit(LIMIT))())
    assert clock.now < LIMIT + OVERRUN
    is_reported = run.fit.timed_out or "time_limit" in {found.code for found in run.fit.findings}
    assert is_reported == (settings is not None)
    assert not any(math.isinf(score) for score in run.validation_metrics.values())


def test_a_fit_without_dev_rows_keeps_time_for_its_last_fit(clock, run_clock):
    x = np.random.default_rng(0).normal(size=(500, 3))
    data = dataset(x, x[:, 0])
    pipeline = Pipeline(registry.create("gradient-boosting", {"learning_rate": 1e-3}))
    pipeline.fit(data, None, FitContext(deadline=-1))
    fit = run_clock(lambda: pipeline.fit(data, None, FitContext(deadline=1)))
    assert fit.timed_out
    assert fit.history.step[-1] == fit.best_params["trees"] > 10


@pytest.mark.parametrize(("name", "target"), dict(ALGORITHM_CASES).items())
def test_a_limit_that_is_not_reached_changes_nothing(clock, name, target):
    options = {"algorithm": name, "target": target} if target else {"algorithm": name}
    data = write_mixed(target, 120)
    limited, free = (library.train(data, **options, time_limit=limit) for limit in (100, None))
    np.testing.assert_equal(limited.metrics, free.metrics)


def test_a_long_library_call_is_cut_off_and_its_thread_ends(clock, monkeypatch):
    eigh, released, threads = np.linalg.eigh, threading.Event(), []

    def outlast_the_limit(matrix):
        threads.append(threading.current_thread())
        clock.now += 1000
        assert released.wait(60)
        return eigh(matrix)

    monkeypatch.setattr(np.linalg, "eigh", outlast_the_limit)
    data = dataset(np.random.default_rng(0).normal(size=(5000, 50)))
    with deadline.enforce_time_limit(100), pytest.raises(TimedOut, match="time limit"):
        registry.create("pca").fit(data)
    released.set()
    threads[0].join(60)
    assert not threads[0].is_alive()


def test_scoring_is_cut_off_between_blocks(clock):
    done = []

    def work(rows):
        clock.now += 1
        done.append(rows)

    with deadline.enforce_time_limit(2), parallel.limit_threads(1), pytest.raises(TimedOut):
        parallel.map_blocks(work, 1000, 1)
    # Work that a thread had already taken ends after one block.
    assert len(done) < 10


def test_a_cutoff_belongs_to_its_own_thread_and_block(clock):
    with deadline.enforce_time_limit(100), deadline.enforce_time_limit(1):
        clock.now = 2
        assert deadline.is_cut_off()
        with ThreadPoolExecutor(1) as other:
            assert not other.submit(deadline.is_cut_off).result()
    assert not deadline.is_cut_off()


def test_only_a_long_pause_moves_the_cutoff(clock):
    with deadline.enforce_time_limit(1):
        with deadline.pause_cutoff(), deadline.pause_cutoff():
            clock.now = 30
            assert not deadline.is_cut_off()
        assert deadline.get_cutoff() == 31.5
        with deadline.pause_cutoff():
            clock.now += 0.1
        assert deadline.get_cutoff() == 31.5


def test_a_fit_leaves_time_to_score_a_slow_model(clock):
    with deadline.enforce_time_limit(100):
        monitor = Monitor(FitContext(deadline=90), scored_rows=1000)
        monitor.reserve_scoring_time(1e-6)
        assert monitor.deadline == 90
        monitor.reserve_scoring_time(0.03)
        assert 0 < monitor.deadline < 100 - 30


def test_pca_approximates_what_it_has_no_time_to_factorize(clock):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 3)) * [9, 6, 3] @ rng.normal(size=(3, 900))
    data, learner = dataset(x + rng.normal(size=x.shape)), registry.create("pca", {"components": 3})
    exact, rough = (learner.fit(data, None, FitContext(deadline=at)) for at in (math.inf, 0.1))
    assert rough.timed_out and not exact.timed_out
    assert rough.model.axes == pytest.approx(exact.model.axes, abs=1e-4)
    assert rough.model.shares[:3] == pytest.approx(exact.model.shares[:3])


@pytest.mark.parametrize("rank", [5, 40, 70])
def test_subspace_iteration_ends_with_the_exact_axes(rank):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, rank)) @ rng.normal(size=(rank, 70))
    *_, (sums, axes) = iterate_leading_axes(x, rng)
    assert sums == pytest.approx(principal_axes(x)[0])
    assert axes.T @ axes == pytest.approx(np.eye(rank), abs=1e-6)


def test_least_squares_iterates_when_it_has_no_time_to_factorize(clock):
    x = np.random.default_rng(0).normal(size=(2000, 800))
    learner, data = registry.create("linear-regression"), dataset(x, x[:, 0])
    fit = learner.fit(data, None, FitContext(deadline=0.01))
    assert fit.history.step
    assert fit.model.predict(x)[:, 0] == pytest.approx(x[:, 0], abs=1e-3)


def test_an_svm_of_many_classes_skips_its_search(clock):
    labels = np.arange(600) % 150
    x = np.random.default_rng(0).normal(size=(150, 8))[labels]
    fit = registry.create("svm").fit(dataset(x, labels, 150), None, FitContext(deadline=-1))
    assert "time_limit" in {finding.code for finding in fit.findings}
    assert np.mean(fit.model.predict(x).argmax(axis=1) == labels) > 0.9


def test_rules_from_a_search_that_was_cut_short_have_true_counts():
    held = np.random.default_rng(0).random((3000, 120)) < 0.5
    vocabulary = ItemVocabulary(tuple(map(str, range(120))))
    baskets = Transactions.of(vocabulary, len(held), *np.nonzero(held))
    found = find_frequent_itemsets(baskets, 300, 3, 10**6, has_time=lambda: False)
    rules = derive_rules(found, baskets, np.ones(120, bool), 0)
    assert 0 < len(found.counts) < 10**5
    assert np.array_equal(rules.tally(baskets).antecedents, rules.met)


def test_the_silhouette_of_many_clusters_is_that_of_few(monkeypatch):
    rng = np.random.default_rng(0)
    silhouette = clustering.Silhouette(rng.normal(size=(500, 3)), rng.random(500), 500)
    clusters = rng.integers(200, size=500)
    quick = silhouette.of(clusters)
    monkeypatch.setattr(clustering, "_FEW_CLUSTERS", 1000)
    assert quick == pytest.approx(silhouette.of(clusters), rel=1e-12)


@pytest.mark.parametrize("forecast", [0.0, 0.3, 0.5, 0.9])
def test_no_candidate_is_said_to_take_no_time(forecast):
    assert "about" not in explain_skipping(forecast, 0.01)


def test_boosting_that_is_out_of_time_before_its_first_tree_still_grows_one(monkeypatch):
    monkeypatch.setattr(Monitor, "_is_next_step_too_long", lambda monitor, step: True)
    x = np.random.default_rng(0).normal(size=(200, 3))
    fit = Pipeline(registry.create("gradient-boosting")).fit(
        dataset(x, x[:, 0]), dataset(x, x[:, 0])
    )
    assert (fit.timed_out, fit.history.step) == (True, [0, 1])
