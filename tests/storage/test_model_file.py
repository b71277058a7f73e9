"""Damaged, edited and foreign model files."""

import json
import zipfile
from pathlib import Path

import fuzz
import numpy as np
import pytest
from store_models import CASES, MODELS
from tables import write, write_mixed

import mlcli as library
from mlcli.algorithms.naive_bayes import NaiveBayesModel


def rewritten(change, left_out="checksums.json"):
    with zipfile.ZipFile("m.mlcli") as old, zipfile.ZipFile("edited.mlcli", "w") as new:
        for name in set(old.namelist()) - {left_out}:
            new.writestr(name, change(name, old.read(name)))
    return "edited.mlcli"


def test_an_edit_that_leaves_a_model_usable_is_noticed(mlcli):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "-o", "m.mlcli")
    assert mlcli("evaluate", rewritten(lambda _, content: content, None)).status == 0
    swapped = rewritten(
        lambda _, content: content.replace(b'["no", "yes"]', b'["yes", "no"]'), None
    )
    mlcli("predict", swapped, "data.csv").refused("edited")
    newer = rewritten(lambda _, content: content.replace(b'{"format": 2', b'{"format": 3'), None)
    mlcli("predict", newer, "data.csv").refused("newer")


@pytest.mark.parametrize("seed", [138, 522, 1114, 1461, 3778, 1015493, 1024105, 1032114])
def test_damage_that_once_got_past_the_loader_is_refused(seed):
    paths = [path for path in sorted(MODELS.glob("format-1/*")) if path.stem not in CASES]
    assert fuzz.one_round("model", seed, paths=paths) == 2


def test_a_cut_foreign_edited_or_newer_model_is_refused(mlcli):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "decision-tree", "-o", "m.mlcli")
    whole = Path("m.mlcli").read_bytes()
    inside = zipfile.ZipFile("m.mlcli").getinfo("model.json").header_offset + 100
    for content in (
        whole[: len(whole) // 2],
        b"",
        b"a,b\n1,2\n",
        whole[:inside] + b"xx" + whole[inside + 2 :],
    ):
        mlcli("predict", write(content, "bad.mlcli"), "data.csv").refused("damaged")
    newer = rewritten(lambda _, content: content.replace(b'{"format": 2', b'{"format": 99'))
    mlcli("predict", newer, "data.csv").refused("newer")
    foreign = rewritten(lambda _, content: content.replace(b'"trees"', b'"os.system"'))
    mlcli("predict", foreign, "data.csv").refused("damaged")
    document = json.loads(zipfile.ZipFile("m.mlcli").read("model.json"))
    nodes = document["model"]["fields"]["model"]["fields"]["steps"][0]["fields"]["nodes"]
    for column, value in ((0, 10**6), (1, 10**6), (1, 0), (2, -(10**6))):

        def edit(name, content, column=column, value=value):
            if name != nodes["array"]:
                return content
            edited = np.frombuffer(content, np.int32).copy()
            edited[column] = value
            return edited.tobytes()

        mlcli("predict", rewritten(edit), "data.csv").refused("damaged")


def test_a_bug_in_loading_is_not_reported_as_damage(mlcli, monkeypatch):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "-o", "m.mlcli")
    monkeypatch.setattr(NaiveBayesModel, "predict", lambda *_: {}["a bug"])
    with pytest.raises(KeyError, match="a bug"):
        library.load("m.mlcli")


def test_a_model_predicts_without_the_record_of_its_run(mlcli):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "-o", "m.mlcli")
    bare = rewritten(lambda _, content: content, "run.json")
    assert mlcli("predict", bare, "data.csv").out == mlcli("predict", "m.mlcli", "data.csv").out
    mlcli("evaluate", bare).refused("can only predict")
