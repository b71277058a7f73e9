"""Synthetic tables of the kinds on which plain boosting does badly."""

import numpy as np
import pandas as pd


def _make_frame(x, y):
    return pd.DataFrame(x.round(5)).add_prefix("x").assign(y=y)


def make_product(rng, rows=4000):
    """A heavy-tailed amount that is about a product of heavy-tailed columns."""
    x = rng.lognormal(0, [1.0, 0.8, 0.6, 1, 1, 0.5, 0.5, 1.5], (rows, 8))
    y = x[:, 0] * x[:, 1] / np.sqrt(x[:, 2]) * np.where(x[:, 5] > 1, 1.3, 1)
    return _make_frame(x, y * rng.lognormal(0, 0.15, rows))


def make_sharp_interactions(rng, rows=5000):
    """Two noisy classes, whose odds jump inside a few boxes."""
    x = rng.normal(size=(rows, 15))
    odds = 2.5 * ((x[:, 0] > 0.3) ^ (x[:, 1] > -0.2)) + 2 * ((x[:, 2] > 0.5) & (x[:, 3] < 0))
    odds += 2 * ((abs(x[:, 4]) < 0.4) & (x[:, 5] > 0)) - 1.8
    return _make_frame(x, (odds + rng.logistic(size=rows) > 0) * 1)


def make_many_levels(rng, rows=6000):
    """The sum of the effects of three categories with hundreds of levels."""
    x = rng.normal(size=(rows, 3))
    codes = {levels: rng.integers(levels, size=rows) for levels in (200, 400, 700)}
    y = sum(rng.normal(size=levels)[own] for levels, own in codes.items()) + x[:, 0]
    frame = _make_frame(x, y + rng.normal(0, 0.5, rows))
    return frame.assign(**{f"c{n}": np.char.add("v", own.astype(str)) for n, own in codes.items()})


def make_category_crosses(rng, rows=5000):
    """Two classes that depend on pairs of categories, and hardly on any one."""
    codes = rng.integers(12, size=(rows, 8))
    odds = sum(rng.normal(0, 1.3, (12, 12))[codes[:, i], codes[:, i + 1]] for i in (0, 2))
    frame = _make_frame(rng.normal(size=(rows, 2)), (odds + rng.logistic(size=rows) > 0) * 1)
    return frame.assign(
        **{f"c{i}": np.char.add("v", own.astype(str)) for i, own in enumerate(codes.T)}
    )


def make_wide(rng, rows=300):
    """Few rows of 400 columns, which mix 12 hidden factors as a spectrum does."""
    factors = rng.normal(size=(rows, 12)) * 0.6 ** np.arange(12)
    x = factors @ rng.normal(size=(12, 400)) + rng.normal(0, 0.02, (rows, 400))
    return _make_frame(x, factors[:, 3:8] @ 1.6 ** np.arange(3, 8) + rng.normal(0, 0.4, rows))


def make_many_classes(rng, rows=2500):
    """32 classes, each an elongated cloud."""
    y = rng.integers(32, size=rows)
    x = rng.normal(0, 1.3, (32, 14))[y] + rng.normal(size=(rows, 14))
    return _make_frame(x @ rng.normal(size=(14, 14)), np.char.add("k", y.astype(str)))


HARD_TABLES = {
    "product": (make_product, "regression"),
    "sharp interactions": (make_sharp_interactions, "classification"),
    "many levels": (make_many_levels, "regression"),
    "category crosses": (make_category_crosses, "classification"),
    "wide": (make_wide, "regression"),
    "many classes": (make_many_classes, "classification"),
}
