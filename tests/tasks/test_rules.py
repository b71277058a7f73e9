"""Association rules: against brute force and mlxtend, and from each layout of file."""

import gzip
import re
import shlex
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from file_formats import save
from hypothesis import given, settings
from hypothesis import strategies as st
from mlxtend.frequent_patterns import association_rules, fpgrowth
from tables import PENGUINS, ROOT, codes_of, dataset, fitted, read_output, read_split_ids, write

import mlcli as library
from mlcli.tasks.rules import learner as learner
from mlcli.tasks.rules.eclat import NO_ITEM, find_frequent_itemsets
from mlcli.tasks.rules.rule_set import NO_RULE
from mlcli.tasks.rules.transactions import ItemVocabulary, Transactions

BUNDLED = ROOT / "datasets" / "synthetic_baskets.csv"
BASKETS = [line.split(",") for line in BUNDLED.read_text("utf-8").splitlines()[:300]]
WIDEST = max(map(len, BASKETS))
ONE_HOT = pd.DataFrame([dict.fromkeys(basket, True) for basket in BASKETS]).notna()
LONG = pd.DataFrame(
    [(f"{at:04}", item) for at, basket in enumerate(BASKETS) for item in basket],
    columns=["Order ID", "Product"],
)
THRESHOLDS = ("-s", "min_support=0.02", "-s", "min_confidence=0.4")


def lines(baskets=BASKETS, separator=",", width=0, filler=""):
    return "".join(separator.join(b + [filler] * (width - len(b))) + "\n" for b in baskets)


def mine(mlcli, data, *more):
    return mlcli("train", data, "-a", "association-rules", "-o", "model.mlcli", "--json", *more)


def figures(document):
    return {
        (frozenset(rule["if"]), rule["then"]): [rule[k] for k in ("support", "confidence", "lift")]
        for rule in document["rules"]
    }


@pytest.fixture(scope="module")
def reference():
    found = association_rules(fpgrowth(ONE_HOT, 0.02, use_colnames=True), min_threshold=0.4 - 1e-9)
    return {
        (rule.antecedents, *rule.consequents): pytest.approx(
            [rule.support, rule.confidence, rule.lift]
        )
        for rule in found.itertuples()
        if len(rule.consequents) == 1
    }


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    rows=st.sampled_from([1, 7, 64, 65, 700, 2500]),
    support=st.sampled_from([0.0003, 0.01, 0.07, 0.3, 1]),
    confidence=st.sampled_from([0, 0.3, 1]),
    longest=st.sampled_from([None, 2, 3]),
)
def test_rules_and_suggestions_match_brute_force(seed, rows, support, confidence, longest):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 7)) < rng.choice([0.02, 0.05, 0.1, 0.5, 1], 7)
    x[rng.random(rows) < 0.02] = True
    expected, best = {}, np.zeros(x.shape)
    for size in range(1, longest or 7):
        for conditions in combinations(range(7), size):
            met = x[:, conditions].all(axis=1)
            for outcome in set(range(7)) - set(conditions):
                both = (met & x[:, outcome]).sum()
                if both / rows >= support and both / met.sum() >= confidence:
                    expected[frozenset(conditions), outcome] = (met.sum(), both)
                    offered = (met & ~x[:, outcome]) * both / met.sum()
                    best[:, outcome] = np.maximum(best[:, outcome], offered)
    params = {"min_support": support, "min_confidence": confidence, "max_length": longest}
    rules = fitted("association-rules", dataset(x), **params)[0].steps[0]
    tally = rules.tally(Transactions.of(rules.vocabulary, rows, *np.nonzero(x)))
    keys = [
        (frozenset(row) - {NO_ITEM}, outcome)
        for row, outcome in zip(rules.antecedents, rules.consequents, strict=True)
    ]
    assert len(keys) == len(expected)
    for counts in (rules.training, tally):
        assert [expected[key] for key in keys] == [
            *zip(counts.antecedents, counts.both, strict=True)
        ]
    chosen = rules.suggest(Transactions.of(rules.vocabulary, rows, *np.nonzero(x)), 7)
    owners, places = np.nonzero(chosen != NO_RULE)
    found, used = np.zeros(x.shape), chosen[owners, places]
    found[owners, rules.consequents[used]] = rules.training.confidence[used]
    np.testing.assert_allclose(found, best)


def test_a_search_that_is_stopped_keeps_every_subset():
    x = np.random.default_rng(0).random((4000, 12)) < np.geomspace(0.01, 0.5, 12)
    baskets = Transactions.of(ItemVocabulary(tuple("abcdefghijkl")), len(x), *np.nonzero(x))
    stopped = find_frequent_itemsets(baskets, 3, None, 10**6, lambda done, total: False)
    sets = {frozenset(row) - {NO_ITEM} for row in stopped.items}
    assert len(sets) < len(find_frequent_itemsets(baskets, 3, None, 10**6).counts)
    assert all(found - {item} in sets for found in sets if len(found) > 1 for item in found)


HEADINGS = [f"Item {at + 1}" for at in range(WIDEST)]
RENAMED = LONG.set_axis(["who", "what"], axis=1)
# A credit note, a return beside purchases, an item that is scanned and voided, and a part return.
RETURNS = pd.DataFrame(
    [
        ("C1", "milk", -1),
        ("C1", "cereal", -1),
        ("0000", "caviar", -1),
        ("0001", "salsa", 0),
        *((f"{at:04}", "gum", sign) for at in range(99) for sign in (1, -1)),
        ("0002", BASKETS[2][0], -1),
    ],
    columns=[*LONG.columns, "Qty"],
)
FILES = {
    "ragged": (lines(), "lines"),
    "no header": (lines(), "lines", "--no-header"),
    "padded": (lines(width=WIDEST) + ",,,\n", "lines"),
    "padded with NA": (lines(width=WIDEST, filler="NA"), "lines"),
    "headings": (lines([HEADINGS, *BASKETS], width=WIDEST), "lines"),
    "any header": ("shopping\n" + lines(), "lines", "--header"),
    "numbered": (lines([[f"T{at}", *b] for at, b in enumerate(BASKETS)]), "lines"),
    "quoted lists": (
        "id,items\n" + lines([[str(at), f'"{",".join(b)}"'] for at, b in enumerate(BASKETS)]),
        "lines",
    ),
    "title": ("Weekly shop export\n" + lines(), "lines"),
    "titles": ("Corner shop\nPrinted:,2024-01-31\n\n" + lines([HEADINGS, *BASKETS]), "lines"),
    "padded titles": (lines([["Corner shop"], [""], *BASKETS], width=WIDEST), "lines"),
    "comment": ("# till 4, morning\n" + lines(), "lines", "--no-header"),
    "title and header": ("Sales report\nall baskets\n" + lines(), "lines", "--header"),
    "returns": (pd.concat([LONG.assign(Qty=2), RETURNS]), "transactions"),
    "ledger": (LONG.assign(Quantity=-1), "transactions"),
    "repeats": (lines([b + b[:1] for b in BASKETS]), "lines"),
    "windows": ("\ufeff" + lines(separator="; ").replace("\n", "\r\n"), "lines"),
    "gzip": (gzip.compress(lines(separator="\t").encode()), "lines"),
    "utf-16": (lines().encode("utf-16"), "lines", "--encoding", "utf-16"),
    "long": (LONG.sample(frac=1, random_state=0).assign(price=2.5), "transactions"),
    "runs": (RENAMED, "transactions"),
    "long, no header": (LONG.to_csv(index=False, header=False), "transactions", "--no-header"),
    "group": (
        LONG.rename(columns={"Order ID": "who"}).assign(x=1),
        "transactions",
        "--group",
        "who",
    ),
    "named": (RENAMED.assign(x=1), "transactions", "-s", "transaction=who", "-s", "item=what"),
    "0 and 1": (ONE_HOT.astype(int), "table"),
    "true and false": (ONE_HOT, "table"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_rules_of_mlxtend(mlcli, reference, name):
    content, layout, *flags = FILES[name]
    document = mine(mlcli, write(content), *THRESHOLDS, *flags).json
    assert document["params"]["layout"] == layout
    assert document["rows"] == {"train": len(BASKETS), "dev": 0, "test": 0}
    assert figures(document) == reference
    assert mlcli("evaluate", "--json").json["metrics"] == document["metrics"]["train"]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\na,c\na,b,d\n",
        "a,b\nb,c\nc,a\nb,a\n",
        "item1,item2\nitem3,item9\nitem4,item9,item8\n",
        "1 2 3\n2 3\n3 4 5 6\n",
        "x,y,z\na\na,b\nb,a\n",
    ],
)
def test_the_first_basket_is_never_lost(mlcli, text):
    document = mine(mlcli, write(text), "-s", "min_support=0.01").json
    first, second = re.split("[, \n]", text)[:2]
    assert document["rows"]["train"] == text.count("\n")
    assert (frozenset([second]), first) in figures(document)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "jsonl", "db"])
@pytest.mark.parametrize("layout", ["transactions", "lines", "table"])
def test_every_format_gives_the_rules_of_mlxtend(mlcli, reference, layout, suffix):
    padded = pd.DataFrame([dict(enumerate(basket)) for basket in BASKETS])
    frames = {"transactions": LONG, "lines": padded, "table": ONE_HOT}
    document = mine(mlcli, save(frames[layout], f"baskets.{suffix}"), *THRESHOLDS).json
    assert (document["params"]["layout"], figures(document)) == (layout, reference)
    assert mlcli("evaluate", "--json").json["metrics"] == document["metrics"]["train"]


def test_a_list_of_items_is_a_basket(mlcli, reference):
    frame = pd.DataFrame({"id": range(len(BASKETS)), "items": BASKETS})
    assert figures(mine(mlcli, save(frame, "baskets.jsonl"), *THRESHOLDS).json) == reference
    new = save(pd.DataFrame({"id": [7], "items": [["cereal", "soap"]]}), "new.parquet")
    written = read_output(mlcli("predict", "model.mlcli", new, "--keep", "id"))
    assert written[["id", "prediction"]].to_numpy().tolist() == [[7, "milk"]]


def test_returns_are_no_baskets_in_a_score_but_keep_their_row_in_predictions(mlcli):
    trained = mine(mlcli, write(LONG), *THRESHOLDS).json["metrics"]["train"]
    new = write(FILES["returns"][0], "new.csv")
    scored = mlcli("evaluate", "model.mlcli", new, "--json").json
    assert (scored["rows"], scored["metrics"]) == (len(BASKETS), trained)
    assert len(read_output(mlcli("predict", "model.mlcli", new))) == len(BASKETS) + 1


def test_standard_input(process, reference):
    arguments = ("train", "-", "-a", "association-rules", *THRESHOLDS, "--json")
    assert figures(process(*arguments, stdin=lines().encode()).json) == reference


def test_a_split_shows_dev_confidence(mlcli):
    document = mine(mlcli, BUNDLED, "--split", "60/20/20").json
    assert document["rows"] == {"train": 540, "dev": 180, "test": 180}
    assert document["diagnosis"]["verdict"] == "good_fit"
    assert document["metrics"]["dev"]["hit_rate"] > document["baseline"]["hit_rate"] + 0.1
    assert mlcli("evaluate", "--json").json["metrics"] == document["metrics"]["dev"]
    assert mlcli("evaluate", "--on", "test", "--fail-under", "lift=99").status == 1
    assert mlcli("compare", BUNDLED, "--task", "rules", "--json").json["metric"] == "hit_rate"

    document = mine(mlcli, BUNDLED, "--dev", write(LONG), "-s", "then=salsa").json
    for rule in document["rules"]:
        met = ONE_HOT[ONE_HOT[rule["if"]].all(axis=1)]
        assert rule["dev_confidence"] == (met["salsa"].mean() if len(met) else None)


def test_rules_from_noise_are_called_so(mlcli):
    noise = pd.DataFrame(np.random.default_rng(0).random((600, 30)) < 0.2).add_prefix("x")
    assert mine(mlcli, write(noise), "--split", "50/50").json["diagnosis"]["verdict"] == "no_signal"
    advice = mine(mlcli, BUNDLED, "-s", "min_support=0.9").json["diagnosis"]
    assert mlcli(*shlex.split(advice["next"][0])[1:], "--json").json["rules"]


def test_predict_gives_a_row_per_basket(mlcli):
    mine(mlcli, write(LONG), *THRESHOLDS)
    new = [["cereal", None], ["caviar", None], ["Beer", "soap"]]
    outcome = mlcli("predict", "model.mlcli", write("cereal\ncaviar\nBeer,soap\n", "new.csv"))
    written = read_output(outcome)
    assert written["prediction"].tolist() == ["milk", "", "crisps"]
    assert written["confidence"][0] == ONE_HOT["milk"][ONE_HOT["cereal"]].mean()
    assert "'caviar'" in outcome.err
    model = library.load("model.mlcli")
    with pytest.warns(UserWarning, match="caviar"):
        pd.testing.assert_frame_equal(model.predict(pd.DataFrame(new)), written)

    by_order = read_output(mlcli("predict", "model.mlcli", write(LONG[::-1], "new.csv")), dtype=str)
    assert by_order["Order ID"].tolist() == [*LONG["Order ID"].unique()][::-1]
    for basket, offered in zip(BASKETS[::-1], by_order["suggestions"], strict=True):
        assert not set(basket) & set(offered.split("; "))
    from_frame = model.predict(LONG[::-1])
    assert from_frame["suggestions"].tolist() == by_order["suggestions"].tolist()
    assert len(read_output(mlcli("predict", "model.mlcli", "new.csv", "--keep", "Order ID"))) == 300


def test_a_table_gives_items_of_column_and_value(mlcli):
    frame = pd.read_csv(PENGUINS)
    document = mine(mlcli, PENGUINS, "-s", "then=species").json
    rule = next(r for r in document["rules"] if len(r["if"]) == 1 and ".." in r["if"][0])
    column, low, high = re.split(r"=|\.\.", rule["if"][0])
    species = frame["species"][frame[column].between(float(low), float(high))]
    assert rule["confidence"] == pytest.approx(("species=" + species == rule["then"]).mean())
    written = read_output(mlcli("predict", "model.mlcli", write(frame.drop(columns="species"))))
    assert (written["prediction"] == "species=" + frame["species"]).mean() > 0.9
    assert not read_output(mlcli("predict", "model.mlcli", PENGUINS))["prediction"].any()

    document = mine(mlcli, PENGUINS, "-t", "species", "-s", "ignore=sex=male").json
    assert "target_left_out" in codes_of(document)
    assert not re.search("species|sex=male", str(document["rules"]))


def test_ranges_are_fitted_on_train_rows(mlcli):
    frame = pd.read_csv(PENGUINS)
    first = mine(mlcli, write(frame), "--split", "60/20/20").json["rules"]
    frame.loc[read_split_ids("model.mlcli") == 2, "body_mass_g"] += 9000
    assert mine(mlcli, write(frame), "--split", "60/20/20").json["rules"] == first


@pytest.mark.parametrize("content", [lines(), lines([[f"x{at}" for at in range(40)]] * 5)])
def test_an_explosion_is_refused_with_settings_that_work(mlcli, monkeypatch, content):
    monkeypatch.setattr(learner, "MAX_RULES", 2000)
    flags = (write(content), "-s", "layout=lines", "-s", "min_support=1e-6")
    refusal = mine(mlcli, *flags)
    refusal.refused("too many")
    settings, count = re.search(r"Try (.*): it gives ([\d,]+)", refusal.err).groups()
    assert f"{len(mine(mlcli, *flags, *settings.split()).json['rules']):,}" == count


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        ("a\nb\na\n", [], ["two items"]),
        ('a,b\nb,"c\na,c,d\nb\n', [], ["Line 2", "quote"]),
        (PENGUINS.read_text("utf-8") + "Adelie,Dream\n", [], ["Line 346", "layout=lines"]),
        (RENAMED.assign(x=1), ["--group", "who"], ["-s item=COL"]),
        (LONG, ["-s", "item=Prodcut"], ["'Product'"]),
        (lines(), ["-s", "then=salza"], ["'salsa'"]),
        (lines(), ["--weight", "w"], ["--weight"]),
        (lines(), ["--drop", "milk"], ["ignore"]),
    ],
    ids=range(8),
)
def test_refusals(mlcli, content, flags, words):
    mine(mlcli, write(content), *flags).refused(*words)


SOLD, FLAGS = (
    LONG.assign(Price=2.5),
    ONE_HOT.astype(int).rename_axis("Shop").rename(index="s{}".format),
)


@pytest.mark.parametrize(
    ("clean", "second_header", "footer"),
    [
        (lines(), "", "Total,300\nSource: the tills\n"),
        (SOLD.to_csv(index=False), "Number,What was sold,EUR\n", f"Total,,{2.5 * len(SOLD)}\n"),
        (
            FLAGS.to_csv(),
            "Name" + ",Bought?" * FLAGS.shape[1] + "\n",
            f"Total,{','.join(map(str, FLAGS.sum()))}\n",
        ),
    ],
    ids=["lines", "transactions", "table"],
)
def test_totals_and_second_headers_are_no_baskets(mlcli, clean, second_header, footer):
    found = []
    for text in (clean, clean.replace("\n", f"\n{second_header}", 1) + footer):
        trained = mine(mlcli, write(text), *THRESHOLDS, "-s", "max_length=2").json
        scored = mlcli("evaluate", "model.mlcli", "data.csv", "--json").json
        suggested = mlcli("predict", "model.mlcli", "data.csv").out
        found.append((trained["rows"], trained["rules"], scored["rows"], suggested))
    assert found[0] == found[1]
    assert "summary_rows" in codes_of(trained)
