import os
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from tables import PENGUINS, mixed_frame, read_output, write, write_mixed


def explained(mlcli, frame, algorithm, *more):
    assert mlcli("train", write(frame), "-a", algorithm, "--split", 100, *more).status == 0
    return mlcli("explain", "--json").json


def exact_least_squares(rows, y):
    """Gaussian elimination on the normal equations, in fractions."""
    table = [[*row, value] for row, value in zip(rows, y, strict=True)]
    size = len(rows[0])
    system = [[sum(row[i] * row[j] for row in table) for j in range(size + 1)] for i in range(size)]
    for at in range(size):
        pivot = [value / system[at][at] for value in system[at]]
        system = [[a - row[at] * b for a, b in zip(row, pivot, strict=True)] for row in system]
        system[at] = pivot
    return [float(row[-1]) for row in system]


def test_an_ill_conditioned_polynomial_is_right_to_eight_digits(mlcli):
    rng = np.random.default_rng(0)
    x = rng.uniform(-9, -3, 80).round(6)
    y = (np.tanh(x + 6) + 0.01 * rng.normal(size=80)).round(6)
    expected = exact_least_squares(
        [[Fraction(v) ** p for p in range(11)] for v in x], map(Fraction, y)
    )
    found = explained(mlcli, pd.DataFrame({"x": x, "y": y}), "linear-regression", "-s", "degree=10")
    assert list(found["coefficients"])[:3] == ["intercept", "x", "x^2"]
    assert list(found["coefficients"].values()) == pytest.approx(expected, rel=1e-8)


def design_of(frame):
    columns = {"intercept": 1.0, "a": frame["a"], "c": frame["c"]}
    usual = frame["colour"].mode()[0]
    columns |= {f"colour={c}": frame["colour"] == c for c in set(frame["colour"]) - {usual}}
    return pd.DataFrame(columns).astype(float)


def test_coefficients_and_standard_errors_are_in_the_files_units(mlcli):
    frame = mixed_frame()[["a", "c", "colour", "amount"]].rename(columns={"amount": "y"})
    x = design_of(frame)
    slopes, residuals, _, _ = np.linalg.lstsq(x, frame["y"])
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * residuals / (400 - x.shape[1]))
    found = explained(mlcli, frame, "linear-regression")
    assert found["coefficients"] == pytest.approx(dict(zip(x, slopes, strict=True)))
    assert found["standard_errors"] == pytest.approx(dict(zip(x, errors, strict=True)))
    assert "standard_errors" not in explained(mlcli, frame, "linear-regression", "-s", "l2=1")
    collinear = explained(mlcli, frame.eval("twice = 2 * a"), "linear-regression")[
        "standard_errors"
    ]
    assert (collinear["a"], collinear["c"]) == (None, pytest.approx(errors[2]))


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_odds_ratios_speak_for_the_positive_class(mlcli, positive):
    frame = mixed_frame()[["a", "c", "colour", "pair"]].rename(columns={"pair": "y"})
    x = design_of(frame)
    reference = LogisticRegression(
        C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-10
    )
    p = reference.fit(x, frame["y"] == positive).predict_proba(x)[:, 1]
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x.mul(p * (1 - p), axis=0))))
    found = explained(mlcli, frame, "logistic-regression", "-s", "l2=0", "--positive", positive)
    assert found["odds_ratios"]["a"] == pytest.approx(np.exp(reference.coef_[0, 1]), rel=1e-4)
    assert found["standard_errors"] == pytest.approx(dict(zip(x, errors, strict=True)), rel=1e-3)


def test_a_tree_reads_as_rules_and_bayes_as_profiles(mlcli):
    frame = pd.DataFrame({"size": np.arange(120) % 20, "kind": np.repeat(["p", "q", "r"], 40)})
    frame["y"] = np.where((frame["size"] > 4) & (frame["kind"] == "q"), "in", "out")
    rules = explained(mlcli, frame, "decision-tree")["rules"]
    assert [(set(r["if"]), r["rows"]) for r in rules if r["then"] == "in"] == [
        ({"kind is q", "size > 4.5"}, 30)
    ]
    assert "-> y = in" in mlcli("explain").out
    inside = explained(mlcli, frame, "naive-bayes")["profiles"]["in"]
    assert (inside["share"], inside["features"]["size"]["mean"]) == pytest.approx((0.25, 12))


@pytest.mark.parametrize("algorithm", ["knn", "gradient-boosting", "linear-regression"])
def test_importance_effects_and_reasons_for_any_model(mlcli, algorithm):
    mlcli("train", write_mixed("amount"), "-t", "amount", "-a", algorithm, "-o", "m.mlcli")
    ranked = [entry["column"] for entry in mlcli("explain", "--json").json["importance"]]
    assert (ranked[0], ranked[-1], len(ranked)) == ("a", "c", 4)
    effect = mlcli("explain", "--feature", "A", "--json").json["effect"]
    assert np.polyfit(effect["values"], effect["predictions"]["amount"], 1)[0] == pytest.approx(
        1, abs=0.3
    )
    assert "red" in mlcli("explain", "--feature", "colour").out
    why = mlcli("explain", "--row", 7, "--json").json
    predicted = read_output(mlcli("predict", "m.mlcli", "data.csv"))["prediction"][6]
    assert why["average"] + sum(why["contributions"].values()) == pytest.approx(predicted)
    assert abs(why["contributions"]["c"]) < 1.5
    mlcli("explain", "--row", 401).refused("1 to 400")


def test_the_equation_outlives_its_data(mlcli):
    mlcli("train", write_mixed("amount"), "-t", "amount", "-a", "linear-regression")
    Path("data.csv").unlink()
    found = mlcli("explain", "--json").json
    assert "a" in found["coefficients"]
    assert found["findings"][0]["code"] == "no_data"
    assert mlcli("report").status == 0


@pytest.mark.parametrize(
    "command", ["train", "compare", "inspect", "evaluate", "diagnose", "explain"]
)
def test_any_command_saves_its_chart(mlcli, command):
    data = [PENGUINS, "-t", "species"]
    mlcli("train", *data, "-a", "logistic-regression")
    arguments = {"train": data, "inspect": data, "compare": [*data, "-a", "knn"]}.get(command, [])
    kind = "png" if command == "train" else "svg"
    assert mlcli(command, *arguments, "--plot", f"chart.{kind}").status == 0
    assert Path(f"chart.{kind}").read_bytes()[:5] in (b"\x89PNG\r", b"<?xml")
    mlcli(command, *arguments, "--plot", "chart.csv").refused(".png")


def test_matplotlib_is_loaded_only_for_a_chart(process):
    assert (
        "matplotlib"
        not in process("train", PENGUINS, "-t", "species", PYTHONPROFILEIMPORTTIME="1").err
    )


HOSTILE = "<script>document.title='ran'</script>$_{"


def hostile_report(mlcli):
    frame = pd.read_csv(write_mixed("pair")).rename(columns={"a": HOSTILE})
    write(frame.replace({"pair": {"yes": "<b>yes"}}))
    for name in ("logistic-regression", "decision-tree"):
        mlcli("train", "data.csv", "-t", "pair", "-a", name, "-o", f"{name}.mlcli")
    assert (
        mlcli("report", "logistic-regression.mlcli", "decision-tree.mlcli", "-o", "r.html").status
        == 0
    )
    return Path("r.html").read_text("utf-8")


def test_the_report_stands_alone_and_escapes_names(mlcli):
    page = hostile_report(mlcli)
    wanted = (
        "by step",
        "Learning curve",
        "ROC",
        "Precision",
        "Calibration",
        "Confusion",
        "Importance",
    )
    assert all(
        text in page for text in (*wanted, "Findings", "overfitting", "mlcli train data.csv")
    )
    assert page.count("<section>") == 2
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<b>", "src=", 'href="http'))
    mlcli("report", "decision-tree.mlcli", "-o", "data.csv").refused("overwrite")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_renders_in_a_browser(mlcli):
    charts = hostile_report(mlcli).count("<svg")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = [
        "--headless",
        "--no-first-run",
        "--user-data-dir=profile",
        *(f"--disable-{n}" for n in quiet),
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = ["chromium", *flags, "--dump-dom", Path("r.html").absolute().as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    assert "<title>mlcli report: pair</title>" in shown
    assert shown.count("<svg") == charts > 8


def test_the_strongest_terms_are_those_that_move_most_rows(mlcli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=2000), "kind": rng.geometric(0.08, 2000)})
    # The usual level is far from all the others, which are rare and alike.
    frame["y"] = frame["size"] + 3 * (frame["kind"] == 1) + 0.1 * rng.normal(size=2000)
    mlcli("train", write(frame), "-a", "linear-regression", "--type", "kind=category")
    assert "\nsize " in mlcli("explain").out.partition("strongest of")[0]


def test_clusters_are_explained_by_membership_and_not_by_their_numbers(mlcli):
    rng = np.random.default_rng(0)
    centers = np.repeat([-10, 0, 10], 100)
    write(pd.DataFrame({"x": centers + rng.normal(size=300), "noise": rng.normal(size=300) / 10}))
    mlcli("train", "data.csv", "-a", "kmeans", "-s", "k=3", "--scale", "none")
    rows = [mlcli("explain", "--row", row, "--json").json for row in (1, 101, 201)]
    assert {row["prediction"] for row in rows} == {0, 1, 2}
    for row in rows:
        assert row["output"] == f"membership of cluster {row['prediction']}"
        assert (row["value"], row["average"]) == (1, pytest.approx(1 / 3, abs=0.1))
        assert row["contributions"] == pytest.approx({"x": 1 - row["average"], "noise": 0})
    shares = mlcli("explain", "--feature", "x", "--json").json["effect"]["predictions"]
    assert np.sum([*shares.values()], axis=0) == pytest.approx(1)
    moved = mlcli("explain", "--json").json["importance"][0]["importance"]
    assert moved == pytest.approx(2 / 3, abs=0.1)
