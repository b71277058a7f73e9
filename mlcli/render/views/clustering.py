"""The tables and charts that show a clustering."""

from typing import Any

import numpy as np

from mlcli.algorithms.cluster.base import Trials
from mlcli.core.errors import counted
from mlcli.io.target import Target
from mlcli.preprocessing.lsa import leading_axes
from mlcli.render.blocks import Block, Cell, Chart, Series, Table, figure
from mlcli.tasks.clustering.assignment import Grouping

_MOST_CLUSTERS = 20
_MOST_LABELS = 10
_TRIAL_ROWS = 7
_DRAWN_ROWS, _DRAWN_CLUSTERS = 400, 10
# The characters of an 80-column line that are left for features.
_ROOM = 64


def describe(grouping: Grouping) -> list[dict[str, Any]]:
    """Each cluster's size, means, commonest levels and top words, the most telling column first."""
    rows = grouping.rows
    found: list[dict[str, Any]] = [
        {"cluster": at, "rows": int(size), "centre": {}} for at, size in enumerate(grouping.sizes)
    ]
    for at in sorted(rows.columns_of("number", "category"), key=grouping.separation, reverse=True):
        feature = rows.features[at]
        values: list[Cell]
        if feature.kind == "category":
            values = [
                f"{feature.levels[shares.argmax()]} {shares.max():.0%}" if shares.any() else None
                for shares in np.nan_to_num(grouping.level_shares(at))
            ]
        else:
            values = grouping.means(rows.x[:, at]).tolist()
        for cluster, value in zip(found, values, strict=True):
            cluster["centre"][feature.name] = value
    if len(rows.columns_of("word")):
        for cluster, words in zip(found, grouping.top_words(), strict=True):
            cluster["words"] = words
    return found


def clusters_table(clusters: list[dict[str, Any]], part: str) -> Table:
    shown, has_words = clusters[:_MOST_CLUSTERS], "words" in clusters[0]
    names, room = list[str](), _ROOM // (2 if has_words else 1)
    for name in clusters[0]["centre"]:
        cells = [cluster["centre"][name] for cluster in shown]
        texts = [figure(cell) if isinstance(cell, float) else cell or "" for cell in cells]
        room -= 2 + max(map(len, [*name.split(), *texts]))
        if names and room < 0:
            break
        names.append(name)
    rows = [
        [cluster["cluster"], cluster["rows"], *map(cluster["centre"].get, names)]
        + [" ".join(cluster.get("words", []))] * has_words
        for cluster in shown
    ]
    hidden = {"cluster": len(clusters) - len(shown), "column": len(shown[0]["centre"]) - len(names)}
    more = " and ".join(counted(count, f"more {noun}") for noun, count in hidden.items() if count)
    title = f"Clusters in {part}" + ": means, the most telling column first" * bool(names)
    header = ["cluster", "rows", *names, *["top words"] * has_words]
    return Table(title, header, rows, more and f"--json has {more}.")


def labels_table(grouping: Grouping, target: Target, part: str) -> Table:
    title = f"Clusters in {part} by {target.column}"
    if not target.classes:
        means = grouping.means(grouping.rows.y).tolist()
        return Table(title, ["cluster", "mean"], list(enumerate(means))[:_MOST_CLUSTERS])
    counts = grouping.label_counts().astype(int)
    commonest = np.sort(np.argsort(-counts[:, :-1].sum(axis=0), kind="stable")[:_MOST_LABELS])
    columns = {target.classes[at]: counts[:, at] for at in commonest}
    if (others := counts.sum(axis=1) - counts[:, commonest].sum(axis=1)).any():
        columns["(other)"] = others
    rows = np.column_stack([np.arange(grouping.k), *columns.values()]).tolist()
    return Table(title, ["cluster", *columns], rows[:_MOST_CLUSTERS])


def trials_chart(trials: Trials) -> Chart:
    """The elbow of the cost, beside the criterion of the values of k round the chosen one."""
    ks, chosen = range(1, len(trials.costs) + 1), trials.ranking[0]
    near = sorted(sorted(ks, key=lambda k: abs(k - chosen))[:_TRIAL_ROWS])
    rows: list[list[Cell]] = [
        [f"{'kept ' * (k == chosen)}{k}", trials.costs[k - 1], trials.scores[k - 1]] for k in near
    ]
    table = Table("", ["k", "cost", trials.criterion], rows)
    series = [Series("train", ks, trials.costs.tolist())]
    return Chart(f"{trials.cost.capitalize()} by k", "k", series, table=table)


def scatter(grouping: Grouping) -> list[Block]:
    """Two numbers as the file has them, and anything else by its first two principal axes."""
    rng, features = np.random.default_rng(0), grouping.rows.features
    drawn = rng.permutation(len(grouping.rows))[:_DRAWN_ROWS]
    if len(features) == len(grouping.rows.columns_of("number")) == 2:
        places, across, up = grouping.rows.x[drawn], features[0].name, features[1].name
    else:
        centred = grouping.points.x[drawn] - grouping.points.x[drawn].mean(axis=0)
        places, across, up = centred @ leading_axes(centred, 2, rng), "pc1", "pc2"
    if places.shape[1] < 2:
        return []
    series = [
        Series(str(cluster), *places[grouping.clusters[drawn] == cluster].T.tolist())
        for cluster in range(min(grouping.k, _DRAWN_CLUSTERS))
    ]
    which = "Clusters" if grouping.k == len(series) else f"The {len(series)} largest clusters"
    return [Chart(f"{which}: {up} against {across}", across, series, "scatter")]
