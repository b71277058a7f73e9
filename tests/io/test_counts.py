import numpy as np
import pandas as pd
import pytest
from tables import write


@pytest.mark.parametrize(
    ("name", "first", "frequencies", "task"),
    [
        ("y", 0, [200, 110, 50, 25, 9, 4, 2], "regression"),
        ("hospital", 0, [320, 55, 15, 5, 2, 1, 1, 0, 1], "regression"),
        ("admissions", 0, [250, 110, 40], "regression"),
        ("bedrooms", 1, [20, 100, 200, 70, 10], "regression"),
        ("n_children", 0, [100, 100, 100, 100], "regression"),
        ("y", 1, [30, 50, 120, 130, 70], "classification"),
        ("y", 0, [220, 70, 45, 45, 20], "classification"),
        ("y", 0, [280, 2, 100, 15, 3], "classification"),
        ("stars", 1, [200, 100, 50, 30, 20], "classification"),
        ("quality", 3, [4, 20, 170, 160, 42, 4], "classification"),
        ("severity", 0, [250, 110, 35, 5], "classification"),
        ("class", 0, [200, 110, 50, 25, 9, 4, 2], "classification"),
    ],
)
def test_a_count_is_a_number_and_a_rating_or_code_is_a_class(mlcli, name, first, frequencies, task):
    y = first + np.repeat(np.arange(len(frequencies)), frequencies)
    frame = pd.DataFrame({"x": y + np.random.default_rng(0).normal(size=len(y)), name: y})
    arguments = ("train", write(frame), "-t", name, "-a", "decision-tree", "--json")
    assert mlcli(*arguments).json["task"] == task
