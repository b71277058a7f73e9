"""Each algorithm's test cost over that of scikit-learn's default for it, on the same train rows.

Usage: python benchmarks/defaults.py FOLDER
"""

import sys
import tempfile
import warnings
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

from accuracy import list_tables, measure_test_cost, share_rows
from accuracy_peer import compute_cost, read_parts
from harness import geometric_mean, in_process, print_header, print_row
from peer_script import SCIKIT_LEARN, build, encoder

_MAX_BYTES = 600_000


def measure_peer(path, is_scaled, has_classes):
    train, _, test = read_parts("rows.csv")
    y, truth = train.pop("y"), test.pop("y").to_numpy()
    model = build(f"sklearn.{path}", {"probability": True} if path == "svm.SVC" else {})
    fitted = encoder(train, is_scaled).fit(train)
    # scikit-learn's SVR and network need a scaled target to be any good.
    center, spread = (0, 1) if has_classes else (y.mean(), y.std())
    with warnings.catch_warnings(action="ignore"):
        model.fit(fitted.transform(train), (y - center) / spread)
    predict = model.predict_proba if has_classes else model.predict
    return compute_cost(center + spread * predict(fitted.transform(test)), truth)


if __name__ == "__main__":
    tables, ratios = list_tables(Path(sys.argv[1]).resolve(), is_tuning=False), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for table in (table for table in tables if table.path.stat().st_size < _MAX_BYTES):
            arguments, has_classes = share_rows(table), table.task == "classification"
            for algorithm, (*paths, is_scaled) in SCIKIT_LEARN.items():
                if path := paths[not has_classes]:
                    in_process(
                        "train", *arguments, "-a", algorithm, "--no-refit", "-o", "model.mlcli"
                    )
                    ratios[algorithm].append(
                        measure_test_cost() / measure_peer(path, is_scaled, has_classes)
                    )
    print_header("algorithm", "tables", "geometric mean", "worst")
    for algorithm, found in ratios.items():
        print_row(algorithm, len(found), geometric_mean(found), max(found))
