"""The tables that speed is measured on. Each has a target `y`, and fresh rows for scoring."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

DATASETS = Path(__file__).resolve().parent.parent / "datasets"
_WRITTEN_AT_ONCE = 500_000


def _signal(x):
    """14 numbers bear on it: ten in a line, a product, a wave and a fold."""
    line = x[:, :10] @ np.linspace(-0.6, 0.6, 10)
    return line + x[:, 10] * x[:, 11] + np.sin(2 * x[:, 12]) + abs(x[:, 13])


def _two_classes(x, rng):
    return x, (_signal(x) + rng.logistic(size=len(x)) > 0.8) * 1


def _number(x, rng):
    return x, (_signal(x) + rng.normal(size=len(x))).round(4)


def _ten_classes(x, rng):
    scores = [_signal(np.roll(x, 3 * label, axis=1)) for label in range(10)]
    return x, (np.array(scores) + rng.gumbel(size=(10, len(x)))).argmax(axis=0)


def _blobs(x, rng):
    """40 that overlap, so that a search for fewer is still moving after 50 rounds."""
    members = rng.integers(40, size=len(x))
    return x + np.random.default_rng(0).normal(0, 0.35, (40, x.shape[1]))[members], members


def _odd_rows(x, rng):
    is_odd = rng.random(len(x)) < 0.01
    return x * (1 + 0.5 * is_odd[:, None]), is_odd * 1


KINDS = {
    "two classes": _two_classes,
    "number": _number,
    "ten classes": _ten_classes,
    "blobs": _blobs,
    "odd rows": _odd_rows,
}


@dataclass(frozen=True)
class Synthetic:
    kind: str
    rows: int
    columns: int = 28
    fresh_rows: int = 100_000
    # Dev and test together.
    held: float = 0.02
    text = None

    def __str__(self):
        return f"{self.rows:,} × {self.columns:,}, {self.kind}"

    def files(self, folder, real):
        return self.written(folder, self.rows, 0), self.written(folder, self.fresh_rows, 1)

    def written(self, folder, rows, seed):
        path = folder / f"{self.kind.replace(' ', '-')}-{rows}-{self.columns}-{seed}.csv"
        rng, names = np.random.default_rng(seed), [f"x{at}" for at in range(self.columns)]
        for start in range(0, rows * (not path.exists()), _WRITTEN_AT_ONCE):
            x = rng.normal(size=(min(_WRITTEN_AT_ONCE, rows - start), self.columns))
            x, y = KINDS[self.kind](x, rng)
            frame = pd.DataFrame(x.round(5), columns=names).assign(y=y)
            frame.to_csv(path, mode="a", header=not start, index=False)
        return path


@dataclass(frozen=True)
class Real:
    """A public table, cleaned so that a plain script can read it, with a fifth of it set aside."""

    file: str
    target: str | int
    text: str | None = None
    held: float = 0.4

    def __str__(self):
        return f"{self.file}, {self.target}" if isinstance(self.target, str) else self.file

    def files(self, folder, real):
        source = DATASETS / self.file if (DATASETS / self.file).exists() else real / self.file
        options = {"header": None} if isinstance(self.target, int) else {}
        options |= {"sep": "\t", "quoting": 3} if source.suffix == ".tsv" else {}
        frame = pd.read_csv(source, skipinitialspace=True, **options).dropna(subset=[self.target])
        y = frame.pop(self.target)
        frame = frame.rename(columns=lambda name: name if isinstance(name, str) else f"x{name}")
        # XGBoost takes classes only as 0, 1, 2...
        frame["y"] = y if y.nunique() > 50 else pd.factorize(y, sort=True)[0]
        fresh = frame.sample(frac=0.2, random_state=0)
        paths = [folder / f"{source.stem}-{self.target}-{part}.csv" for part in range(2)]
        frame.drop(fresh.index).to_csv(paths[0], index=False)
        fresh.to_csv(paths[1], index=False)
        return paths
