"""Text: log loss on real tables, and time and memory on synthetic ones, against scikit-learn.

python benchmarks/text.py accuracy FOLDER    the tables of task `text` in FOLDER/manifest.yaml
python benchmarks/text.py speed              100,000 texts, as whole processes
python benchmarks/text.py million            1,000,000 texts, once
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from harness import MLCLI, in_turn, print_header, print_row, seconds

import mlcli

# What a user would write: read, split, weigh, fit, score and save. It makes one fit.
SCRIPT = """
import sys, joblib, pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union

table = pd.read_csv(sys.argv[1])
train, dev = train_test_split(table, test_size=0.2, random_state=0)
terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
if sys.argv[2] == "characters":
    ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    terms = make_union(terms, ngrams)
model = make_pipeline(terms, LogisticRegression(C=3, max_iter=200)).fit(train.text, train.label)
print(log_loss(dev.label, model.predict_proba(dev.text)))
joblib.dump(model, "peer.joblib")
"""


def write_texts(path, rows, words_per_text=30, n_words=50_000):
    """Synthetic texts of Zipf-distributed words, a tenth of which lean to one class."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (n_words, 9), np.uint8)
    words = np.array([bytes(own[: rng.integers(3, 10)]).decode() for own in letters], object)
    leanings = rng.normal(size=n_words) * (rng.random(n_words) < 0.1)
    shares = 1 / np.arange(3, n_words + 3)
    with Path(path).open("w") as file:
        file.write("text,label\n")
        for _ in range(rows // 10_000):
            drawn = rng.choice(n_words, (10_000, words_per_text), p=shares / shares.sum())
            labels = 2 * leanings[drawn].sum(axis=1) > rng.logistic(size=len(drawn))
            for own, label in zip(words[drawn], labels, strict=True):
                file.write(f"{' '.join(own)},{'yes' if label else 'no'}\n")


def score_peer(train, test):
    """The test log loss of tf-idf and logistic regression, with C chosen by 5 folds."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline, make_union

    terms = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    linear = LogisticRegression(solver="liblinear", dual=True, max_iter=1000, random_state=0)
    search = GridSearchCV(linear, {"C": [1, 3, 10, 30, 100, 300]}, scoring="neg_log_loss")
    model = make_pipeline(terms, search).fit(train.text, train.label)
    return log_loss(test.label, model.predict_proba(test.text))


def measure_accuracy(folder, algorithm, seeds):
    """Both learn from the train and dev rows of mlcli's split, and are scored on its test rows."""
    print_header("table", "mlcli", "scikit-learn", "ratio")
    for entry in yaml.safe_load((folder / "manifest.yaml").read_text()):
        if entry["task"] != "text":
            continue
        names = ["label", "text"] if entry["target"] == "c1" else ["text", "label"]
        table = pd.read_csv(folder / entry["file"], sep="\t", names=names, quoting=csv.QUOTE_NONE)
        losses = []
        for seed in range(seeds):
            result = mlcli.train(table, "label", algorithm=algorithm, seed=seed)
            own = mlcli.evaluate(result.model, on="test").metrics["log_loss"]
            is_test = result.split_ids == 2
            losses.append((own, score_peer(table[~is_test], table[is_test])))
        own, peer = np.mean(losses, axis=0)
        print_row(entry["name"], f"{own:.4f}", f"{peer:.4f}", own / peer)


def measure_speed(rows, algorithms, peers, repeats):
    print_header("program", "seconds", "MB", "log loss")
    with tempfile.TemporaryDirectory() as folder:
        write_texts(Path(folder) / "texts.csv", rows)
        commands = [[*MLCLI, "train", "texts.csv", "-a", name, "--json"] for name in algorithms]
        commands += [[sys.executable, "-c", SCRIPT, "texts.csv", terms] for terms in peers]
        names = [*algorithms, *(f"scikit-learn, {terms}" for terms in peers)]
        for name, runs in zip(names, in_turn(commands, folder, repeats, repeats > 1), strict=True):
            found = runs[0].document
            loss = found["metrics"]["dev"]["log_loss"] if name in algorithms else found
            print_row(name, seconds(runs), round(runs[0].megabytes), loss)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "speed", "million"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--algorithm", default="gradient-boosting")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if options.what == "accuracy":
        measure_accuracy(options.folder, options.algorithm, options.seeds)
    elif options.what == "speed":
        algorithms = [options.algorithm, "logistic-regression", "naive-bayes"]
        measure_speed(100_000, algorithms, ["words", "characters"], 3)
    else:
        measure_speed(1_000_000, [options.algorithm], [], 1)
