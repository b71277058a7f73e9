import json
import shlex
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from random import Random

import gymnasium
import numpy as np
import pandas as pd
import pytest
from tables import PENGUINS, ROOT, codes_of, read_output, read_split_ids, write

import mlcli as library
from mlcli.core import registry
from mlcli.core.dataset import TargetInfo
from mlcli.storage.model_file import read_model_file
from mlcli.tasks.reinforcement.envs.base import Environment, make_numbered_feature
from mlcli.tasks.reinforcement.envs.grid import GridWorld
from mlcli.tasks.reinforcement.envs.gym import GymEnvironment
from mlcli.tasks.reinforcement.envs.tic_tac_toe import TicTacToe
from mlcli.tasks.reinforcement.episodes import cache_by_state, play_episode
from mlcli.tasks.reinforcement.transitions import HORIZON, OffPolicyEvaluator, Transitions

GRID = ROOT / "datasets" / "synthetic_grid.csv"
LOG = ROOT / "datasets" / "synthetic_machine_log.csv"
BOTH = ["q-learning", "dqn"]


def train(mlcli, algorithm, *more, **settings):
    flags = [word for key, value in settings.items() for word in ("-s", f"{key}={value}")]
    return mlcli("train", "-a", algorithm, "-o", "agent.mlcli", "--json", *more, *flags).json


def action_values(states):
    return read_model_file("agent.mlcli")[0].model.action_values(
        np.arange(states, dtype=float)[:, None]
    )


def value_iteration(outcomes, discount):
    """outcomes[state][action] lists each chance, next state, reward and whether that ends it."""
    values = np.zeros((len(outcomes), len(outcomes[0])))
    for _ in range(200):
        best = values.max(axis=1)
        for state, action in np.ndindex(values.shape):
            values[state, action] = sum(
                chance * (reward + discount * best[next_state] * (not ends))
                for chance, next_state, reward, ends in outcomes[state][action]
            )
    return values


def test_q_values_agree_with_value_iteration_on_slippery_ice(mlcli):
    outcomes = gymnasium.make("FrozenLake-v1").unwrapped.P
    steps = [
        (state, action, reward, next_state, ends)
        for state, actions in outcomes.items()
        for action, results in actions.items()
        for _, next_state, reward, ends in results
    ]
    write(pd.DataFrame(steps, columns=["state", "action", "reward", "next_state", "done"]))
    train(mlcli, "q-learning", "data.csv", "--split", "100", discount=0.9)
    predicted = library.load("agent.mlcli").predict(pd.DataFrame({"state": range(16)}))
    exact = value_iteration(outcomes, 0.9)
    assert predicted["value"].to_numpy() == pytest.approx(exact.max(axis=1), abs=1e-4)
    chosen = exact[range(16), predicted["action"].astype(int)]
    assert chosen == pytest.approx(exact.max(axis=1), abs=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "episodes", "error"), [("q-learning", 3000, 0.08), ("dqn", 600, 0.15)]
)
def test_practice_reaches_the_values_of_value_iteration(mlcli, algorithm, episodes, error):
    """On ice a move goes ahead or to either side, and the edge stops it."""
    places = {"up": [0, 1, 2], "right": [1, 2, 3], "down": [0, 1, 2], "left": [0, 0, 1]}
    leads = np.array(list(places.values())).T
    outcomes = [
        [
            [
                (1 / len(turns), to % 3, 1 if to == 3 else -0.01, to == 3)
                for to in leads[cell, (action + np.array(turns)) % 4]
            ]
            for action in range(4)
        ]
        for cell, turns in enumerate([[0], [-1, 0, 1], [0]])
    ]
    train(mlcli, algorithm, write("S,~,.,G\n"), episodes=episodes, discount=0.8, exploration=1)
    assert action_values(3) == pytest.approx(value_iteration(outcomes, 0.8), abs=error)


@dataclass(frozen=True)
class Treadmill(Environment):
    """One state, a reward of 1 a step, and only a time limit to end it."""

    features, actions, max_steps = (make_numbered_feature("state", 1),), ("walk",), 4

    def begin(self, rng):
        return (0,), lambda state, action: ((0,), 1.0, False, False)


@pytest.mark.parametrize("algorithm", BOTH)
def test_a_time_limit_is_not_a_terminal_state(algorithm):
    environment = Treadmill()
    sample = Transitions.of(
        play_episode(environment, cache_by_state(environment.action_mask), 1, Random(0)),
        environment,
    )
    learner = registry.create(algorithm, {"episodes": 300, "discount": 0.5})
    agent = learner.fit(sample).model
    assert agent.action_values(np.zeros((1, 1))) == pytest.approx(2, abs=0.02)


def test_gymnasium_truncation_ends_an_episode_but_is_not_terminal():
    steps = play_episode(
        GymEnvironment.named("MountainCar-v0"), lambda state: [0, 1, 0], 0, Random(0)
    )
    assert len(steps) == 200
    assert not steps[-1].terminal


def test_frozen_lake(mlcli):
    trained = train(mlcli, "q-learning", "--env", "FrozenLake-v1", "--seed", 2)
    assert trained["metrics"]["dev"]["mean_return"] > 0.65
    assert trained["baseline"]["mean_return"] < 0.05
    assert trained["diagnosis"]["verdict"] == "good_fit"
    assert (trained["policy"][0][0], trained["policy"][3][3]) == ("<", "G")
    assert mlcli("evaluate", "--json").json["metrics"] == trained["metrics"]["dev"]


def test_an_environment_without_a_time_limit_ends(mlcli):
    trained = train(
        mlcli,
        "q-learning",
        "--env",
        next(name for name in gymnasium.registry if name.startswith("CliffWalking-")),
        episodes=60,
    )
    assert trained["metrics"]["dev"]["mean_return"] == -13
    assert trained["policy"][2:] == [">" * 11 + "v", "^" + "H" * 10 + "G"]


def test_dqn_learns_to_balance_a_pole(mlcli):
    trained = train(mlcli, "dqn", "--env", "CartPole-v1", "--seed", 1)
    assert trained["metrics"]["dev"]["mean_return"] > 475
    outcome = mlcli("predict", "agent.mlcli", write("x,v,a,w\n0,0,0.1,1\n0,0,-0.1,-1\n"))
    assert list(read_output(outcome)["action"]) == [1, 0]
    assert "state_0" in outcome.err
    mlcli("predict", "agent.mlcli", write("x,v\n0,0\n")).refused("state_3")
    mlcli("predict", "agent.mlcli", write("x,v,a,w\n0,0,,1\n")).refused("'a'", "line 2")


def test_tic_tac_toe(mlcli):
    dev = train(mlcli, "q-learning", "--env", "tic-tac-toe", episodes=30_000)["metrics"]["dev"]
    assert dev["loss_vs_random"] < 0.02
    assert dev["win"] + dev["draw"] + dev["loss"] == pytest.approx(1)
    assert dev["win_vs_perfect"] == 0
    boards = write("state\nXOXOXOOX.\nXO..X...O\n.........\n")
    moves = read_output(mlcli("predict", "agent.mlcli", boards))["action"]
    assert moves[0] == 9
    assert moves[1] in (4, 7)
    for impossible in ("XXXOO....", "XX.......", "XO"):
        mlcli("predict", "agent.mlcli", write(f"state\n{impossible}\n")).refused(impossible)


@pytest.mark.parametrize("algorithm", BOTH)
def test_illegal_moves_are_never_played(mlcli, algorithm):
    train(mlcli, algorithm, "--env", "tic-tac-toe", episodes=5)
    values, rng = cache_by_state(read_model_file("agent.mlcli")[0].model.action_values), Random(0)
    steps = [step for _ in range(100) for step in play_episode(TicTacToe(), values, 0.5, rng)]
    assert not any(step.state[step.action] for step in steps)


def test_a_grid_lives_in_its_model(mlcli):
    trained = train(mlcli, "q-learning", write("S,#,G\n,#,\n,,\n"), episodes=200)
    assert trained["policy"] == ["v#G", "v#^", ">>^"]
    assert trained["metrics"]["dev"]["mean_return"] == pytest.approx(0.95)
    Path("data.csv").unlink()
    assert "v # ^" in mlcli("evaluate", "--on", "test", "--fail-under", "mean_return=0.9").out
    for states in ("state\n0\n6\n", "row,column\n0,0\n2,0\n"):
        actions = read_output(mlcli("predict", "agent.mlcli", write(states)))["action"]
        assert list(actions) == ["down", "right"]
    mlcli("predict", "agent.mlcli", write("state\n9\n")).refused("0 to 8", "line 2")
    mlcli("evaluate", "agent.mlcli", "data.csv").refused("fresh episodes")


@pytest.mark.parametrize("algorithm", BOTH)
def test_the_seed_fixes_the_result_and_every_setting_has_an_effect(algorithm):
    environment = GridWorld(("S~G",))
    sample = Transitions.of(
        play_episode(environment, cache_by_state(environment.action_mask), 1, Random(0)),
        environment,
    )

    def values(**settings):
        learner = registry.create(algorithm, {"episodes": 8} | settings)
        agent = learner.fit(sample).model
        return agent.action_values(sample.x).tolist()

    changes = {"episodes": 2, "discount": 0.5, "learning_rate": 0.01, "exploration": 1}
    changes |= {"hidden": [8], "batch_size": 1} if algorithm == "dqn" else {}
    assert values() == values()
    for key, value in changes.items():
        assert values(**{key: value}) != values(), key


@pytest.mark.parametrize("algorithm", BOTH)
def test_learning_from_a_log(mlcli, algorithm):
    trained = train(mlcli, algorithm, LOG, discount=0.9, episodes=30)
    policies = trained["policies"]
    assert policies["agent"]["interval"][0] > policies["logged policy"]["interval"][1]
    assert mlcli("evaluate", "--json").json["metrics"] == trained["metrics"]["dev"]
    assert mlcli("evaluate", "agent.mlcli", LOG, "--json").json["rows"] == 900
    states = write("state\nnew\nbroken\n", "new.csv")
    first = read_output(mlcli("predict", "agent.mlcli", states))
    assert list(first["action"]) == ["run", "replace"]
    bare = write("new\nbroken\n", "bare.csv")
    assert read_output(mlcli("predict", "agent.mlcli", bare, "--no-header")).equals(first)

    frame = pd.read_csv(LOG)
    frame.loc[read_split_ids("agent.mlcli") > 0, "reward"] = -1000
    train(mlcli, algorithm, write(frame), discount=0.9, episodes=30)
    assert read_output(mlcli("predict", "agent.mlcli", states)).equals(first)


@pytest.mark.parametrize("algorithm", BOTH)
def test_a_log_of_numeric_states(mlcli, algorithm):
    rng = np.random.default_rng(0)
    x, push = rng.uniform(-1, 1, 1500), rng.choice([-1, 1], 1500)
    after = np.clip(x + 0.3 * push, -1, 1)
    frame = pd.DataFrame({"X": x, "Action": push, "Reward": -np.abs(after), "NextX": after})
    frame.loc[3, "Reward"] = np.nan
    trained = train(mlcli, algorithm, write(frame), discount=0.5, episodes=15)
    assert trained["diagnosis"]["verdict"] == "good_fit"
    actions = read_output(mlcli("predict", "agent.mlcli", write("x\n0.7\n-0.7\n")))["action"]
    assert list(actions) == [-1, 1]


def test_an_action_that_was_never_logged_is_not_chosen(mlcli):
    log = "state,action,reward,next_state\na,go,-1,b\nb,go,-1,\nb,stop,-5,end\nb,go,,\n"
    trained = train(mlcli, "q-learning", write(log), "--split", "100", discount=1)
    assert "incomplete_rows" in codes_of(trained)
    outcome = mlcli("predict", "agent.mlcli", write("state\na\nend\n"))
    assert read_output(outcome).iloc[0].tolist() == ["go", -2]
    assert "never acted" in outcome.err


def test_the_estimated_return_of_a_log_is_exact_where_it_can_be():
    zeros = np.zeros((3, 1))
    log = Transitions(
        *(zeros, (make_numbered_feature("state", 1),), np.array([0.0, 0, 1])),
        (TargetInfo("action", ("a", "b")),),
        rewards=np.array([1.0, 3, 8]),
        next_state=zeros,
        terminal=np.zeros(3, bool),
    )
    policies = (
        OffPolicyEvaluator.greedy(log, np.tile([1, 0], (3, 1))),
        OffPolicyEvaluator.random(log),
        OffPolicyEvaluator.logged(log),
    )
    assert [policy.mean / HORIZON for policy in policies] == pytest.approx([2, 5, 4])


def test_compare_and_the_commands_that_are_advised(mlcli):
    options = ["--env", "Blackjack-v1", "-s", "episodes=2", "--json"]
    compared = mlcli("compare", "-a", "q-learning", "-a", "dqn", *options).json
    assert compared["metric"] == "mean_return"
    assert [result["status"] for result in compared["results"]] == ["ok", "ok"]
    advice = train(mlcli, "q-learning", GRID, episodes=1)["diagnosis"]
    assert advice["verdict"] != "good_fit"
    assert mlcli(*shlex.split(advice["next"][0])[1:]).status == 0


def test_divergence_and_the_time_limit(mlcli):
    outcome = mlcli("train", LOG, "-a", "dqn", "-s", "learning_rate=1000", "--json")
    assert (outcome.status, json.loads(outcome.out)["diagnosis"]["verdict"]) == (1, "diverged")
    trained = train(mlcli, "dqn", write("S,G\n"), "--time-limit", 0.01, episodes=10**9)
    assert "time_limit" in codes_of(trained)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], ["--env"]),
        (["--env", "Cartpole-v2"], ["'CartPole-v"]),
        (["--env", "tictactoe"], ["'tic-tac-toe'"]),
        (["--env", "this:CartPole-v1"], ["import"]),
        (["--env", "Pendulum-v1"], ["Box", "Discrete"]),
        (["--env", "CartPole-v1", GRID], ["both"]),
        ([GRID, "--split", "70/30"], ["--split"]),
        ([LOG, "-t", "reward"], ["--target"]),
        ([PENGUINS], ["action", "next_state"]),
    ],
)
def test_bad_sources_are_refused(mlcli, arguments, words):
    mlcli("train", "-a", "q-learning", *arguments).refused(*words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("S,.,G\n.,Q,.\n", ["Line 2", "'Q'"]),
        ("S,.,G\n.,.\n", ["Line 2", "2 cells"]),
        (".,.,G\n", ["no start"]),
        ("S,H,G\n", ["no path"]),
        ("state,action,reward,next_state\n" + "a,go,1,a\n" * 9, ["1 distinct action"]),
        ("state,action,reward,next_state\n" + "a,go,x,a\na,stay,y,a\n" * 9, ["'reward'", "number"]),
        ("state,action,reward,next_state,done\n" + "a,go,1,a,0\na,stay,1,a,2\n" * 9, ["line 3"]),
    ],
)
def test_bad_files_are_refused(mlcli, text, words):
    mlcli("train", write(text), "-a", "q-learning").refused(*words)


def test_a_model_file_cannot_name_a_module_to_import(mlcli, monkeypatch):
    train(mlcli, "q-learning", "--env", "Blackjack-v1", episodes=1)
    write("open('imported', 'w')", "planted.py")
    monkeypatch.syspath_prepend(".")
    with zipfile.ZipFile("agent.mlcli") as old, zipfile.ZipFile("changed.mlcli", "w") as new:
        for name in set(old.namelist()) - {"checksums.json"}:
            new.writestr(name, old.read(name).replace(b'"Blackjack', b'"planted:Blackjack'))
    mlcli("evaluate", "changed.mlcli").refused("planted:Blackjack-v1", "import")
    assert not Path("imported").exists()


def test_the_learners_load_without_gymnasium():
    modules = "mlcli.tasks.reinforcement.q_learning, mlcli.tasks.reinforcement.dqn"
    script = f"import sys, {modules}; sys.exit('gymnasium' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
