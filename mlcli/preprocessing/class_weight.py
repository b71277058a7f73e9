"""Weights for classes."""

import re
from dataclasses import replace

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError
from mlcli.io.numbers import is_plain
from mlcli.io.target import Target
from mlcli.metrics.predictions import Scored
from mlcli.workflows.config import Config


def class_weights(config: Config, target: Target, train: Dataset) -> Array | None:
    if not config.class_weight or target.levels is None:
        return None
    if config.class_weight.strip().lower() == "balanced":
        return np.asarray(1 / np.maximum(train.labelled().prior * train.classes, 1e-9))
    weights = np.ones(train.classes)
    # A label may itself hold = or a comma, so each pair ends at a number before a comma.
    pair = r"\s*(.+?)=\s*([0-9.]+(?:[eE][+-]?[0-9]+)?)\s*(?:,|$)"
    pairs, rest = re.findall(pair, config.class_weight), re.sub(pair, "", config.class_weight)
    if rest.strip() or not all(is_plain(number) and 0 < float(number) < 1e9 for _, number in pairs):
        raise UserError("--class-weight takes 'balanced', or positive weights such as yes=5,no=1.")
    for label, number in pairs:
        weights[target.levels.place_of(label)] = float(number)
    return weights


def weighted(data: Dataset, by_class: Array | None) -> Dataset:
    if by_class is None:
        return data
    labels = np.nan_to_num(data.y, nan=data.classes).astype(np.intp)
    return data.weighted(data.weights * np.append(by_class, 1)[labels])


def unweighted(scored: Scored, config: Config, train: Dataset) -> Scored:
    """With the tilt that class weights gave the probabilities taken out again, by Bayes' rule."""
    weights = class_weights(config, scored.target, train)
    if weights is None:
        return scored
    odds = scored.outputs / weights
    return replace(scored, outputs=odds / odds.sum(axis=1, keepdims=True))
