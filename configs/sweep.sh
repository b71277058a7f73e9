#!/usr/bin/env bash
# Train six models two at a time, hold the best to a standard on its test rows, and predict with it.
set -euo pipefail
data="$(dirname "$0")/../datasets/penguins.csv"
export MLCLI_RUNS_DIR=sweep

printf '%s\n' 1 3 5 9 15 25 |
    xargs -P 2 -I {} mlcli train "$data" -t species -a knn -s k={} --threads 1 >/dev/null

mlcli runs --sort log_loss
best=$(mlcli runs --best)
mlcli evaluate "$best" --on test --fail-under accuracy=0.9
mlcli predict "$best" "$data" --keep species -o predictions.csv
