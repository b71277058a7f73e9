"""What the agents earn at default settings: python benchmarks/reinforcement.py [--seeds N]"""

import argparse
import tempfile

from harness import MLCLI, print_header, print_row, timed_process

# The environment, the algorithm, the metric, and the range that it should lie in.
CASES = [
    ("FrozenLake-v1", "q-learning", "mean_return", (0.65, 1)),
    ("CartPole-v1", "dqn", "mean_return", (475, 500)),
    ("tic-tac-toe", "q-learning", "loss_vs_random", (0, 0.02)),
]


def measure(env, algorithm, metric, seed, folder):
    """The score on test episodes, and the seconds that the whole of `train` took."""
    options = ["--env", env, "-a", algorithm, "--seed", seed, "-o", "agent.mlcli"]
    seconds = timed_process([*MLCLI, "train", *options], folder).seconds
    scored = timed_process([*MLCLI, "evaluate", "agent.mlcli", "--on", "test", "--json"], folder)
    return scored.document["metrics"][metric], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--env", choices=[case[0] for case in CASES], help="Run only this one.")
    arguments = parser.parse_args()
    print_header(
        *("environment", "algorithm", "metric", "target", "seeds within it"),
        *("lowest", "mean", "highest", "mean s", "longest s"),
    )
    with tempfile.TemporaryDirectory() as folder:
        for env, algorithm, metric, (low, high) in CASES:
            if arguments.env not in (None, env):
                continue
            runs = [measure(env, algorithm, metric, at, folder) for at in range(arguments.seeds)]
            scores, seconds = zip(*runs, strict=True)
            within = f"{sum(low <= score <= high for score in scores)} of {len(runs)}"
            print_row(
                *(env, algorithm, metric, f"{low} to {high}", within),
                *(min(scores), sum(scores) / len(runs), max(scores)),
                *(sum(seconds) / len(runs), max(seconds)),
            )


if __name__ == "__main__":
    main()
