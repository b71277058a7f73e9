"""What each word of a text adds to a prediction: sampled Shapley values, for any model.

A text starts with all its words unknown, and regains them in a random order. Each is credited
with the change that it makes, so the words of a text add up to what they do together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.matrix import Array, attach_term_counts, get_term_counts
from mlcli.io.text_encoder import SparseTextEncoder
from mlcli.io.tokens import RaggedArray, Tokens, tokenize_texts

# One question costs about this many predicted rows, and this many tokens in them.
_MAX_ROWS, _MAX_TOKENS = 40_000, 2_000_000
# A longer text regains several words in a step.
_MAX_STEPS = 200
_MAX_ORDERS = 100
# Many texts are each read in an excerpt of this length, so that each word has a step of its own.
_EXCERPT = 40
# The mean of few uses is noisy, so words are ranked as if they had this many more of no effect.
_PRIOR_USES = 3


@dataclass(frozen=True, eq=False)
class WordEffects:
    words: list[str]
    # How often each was used, and the sum of its effects on each output.
    uses: Array
    totals: Array

    def rank(self, output: int, sign: int, count: int) -> dict[str, float]:
        """List the words that most raise or lower an output, with their mean effects."""
        totals = self.totals[:, output]
        worth = sign * totals / np.sqrt(self.uses + _PRIOR_USES)
        best = np.argsort(-worth, kind="stable")[:count]
        return {self.words[i]: float(totals[i] / self.uses[i]) for i in best if worth[i] > 1e-9}


def sample_word_effects(
    predict: Callable[[Array], Array],
    x: Any,
    index: int,
    feature: Feature,
    texts: Sequence[str],
    rng: np.random.Generator,
) -> WordEffects:
    """`texts` are those of the rows `x`, whose feature `index` is `feature`.

    Of many texts, only the first are used.
    """
    tokens = tokenize_texts(texts)
    excerpts = np.split(tokens.texts.values, tokens.texts.starts[1:-1])
    if len(excerpts) > 1:
        excerpts = [own[rng.integers(max(1, len(own) - _EXCERPT)) :][:_EXCERPT] for own in excerpts]
    lengths = np.array([*map(len, excerpts)])
    steps = np.clip(np.minimum(lengths, _MAX_TOKENS // (lengths + 1)), 1, _MAX_STEPS)
    costs = np.cumsum(np.maximum((steps + 1) / _MAX_ROWS, (steps + 1) * lengths / _MAX_TOKENS))
    n_orders = int(np.clip(1 / costs[-1], 1, _MAX_ORDERS))
    rows = np.tile(np.arange(max(1, int(np.searchsorted(costs, 1)))), n_orders)
    turns = [rng.permutation(lengths[row]) % steps[row] for row in rows]
    # No text has the empty word, so it stands for an unknown one.
    paths = [
        np.where(turn < np.arange(steps[row] + 1)[:, None], excerpts[row], len(tokens.words))
        for row, turn in zip(rows, turns, strict=True)
    ]
    sources = np.repeat(rows, steps[rows] + 1)
    partial_texts = RaggedArray.from_lengths(np.concatenate(paths, axis=None), lengths[sources])
    encoder = SparseTextEncoder(feature.column, feature.require_vocabulary())
    counts = encoder.count_terms(
        Tokens([*tokens.words, ""], partial_texts), np.arange(len(sources))
    )
    outputs = predict(_replace_term_counts(x[sources], index, counts))
    totals, uses = np.zeros((len(tokens.words), outputs.shape[1])), np.zeros(len(tokens.words))
    walks = np.split(outputs, np.cumsum(steps[rows] + 1)[:-1])
    for row, turn, walk in zip(rows, turns, walks, strict=True):
        shares = np.diff(walk, axis=0)[turn] / np.bincount(turn)[turn, None]
        np.add.at(totals, excerpts[row], shares)
        np.add.at(uses, excerpts[row], 1)
    used = np.flatnonzero(uses)
    words = [tokens.words[i] for i in used]
    return WordEffects(words, uses[used] / n_orders, totals[used] / n_orders)


def _replace_term_counts(x: Any, feature: int, counts: Any) -> Array:
    blocks = [get_term_counts(x, i) if span else None for i, span in enumerate(x.spans)]
    blocks[feature] = counts
    return attach_term_counts(x.dense, blocks)
