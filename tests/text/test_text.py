"""Text columns: their terms, what each learner makes of them, and their explanations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC
from tables import write

import mlcli as library
from mlcli.core import registry
from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.fitting import FitContext
from mlcli.core.matrix import attach_term_counts
from mlcli.io.table import StringColumn
from mlcli.io.text_encoder import fit_text_encoder
from mlcli.io.tokens import hash_ngrams, tokenize_texts
from mlcli.kernels.dual_descent import VARIANCE, WEIGHT, run_epoch
from mlcli.preprocessing.text_scores import fit_text_scorer
from mlcli.preprocessing.tfidf import compute_idf, compute_tfidf

GOOD, BAD = ["superb", "lovely", "sturdy"], ["awful", "flimsy", "broken"]
FILLER = [f"{a}{b}" for a in ("ka", "lo", "mi", "nu", "pe") for b in ("ra", "so", "tu", "vi")]


def draw_filler(rng, count=4):
    return " ".join(rng.choice(FILLER, count))


def make_reviews(rows=300, seed=0):
    """One word of `review` gives the mood. `title` is noise, and `size` adds to the price."""
    rng = np.random.default_rng(seed)
    is_good, size = rng.random(rows) < 0.5, rng.normal(size=rows).round(3)
    reviews = [f"{draw_filler(rng)} {rng.choice(GOOD if own else BAD)}" for own in is_good]
    titles = [draw_filler(rng) if at % 9 else "" for at in range(rows)]
    return pd.DataFrame(
        {
            "review": reviews,
            "size": size,
            "title": titles,
            "mood": np.where(is_good, "yes", "no"),
            "price": 10 + 2 * size + 2 * is_good,
        }
    )


def encode(texts):
    column, lengths = StringColumn.from_texts(np.array(texts, object)), np.zeros((len(texts), 1))
    encoder = fit_text_encoder("text", column, np.arange(len(texts)))
    return encoder, attach_term_counts(lengths, [encoder.encode_rows(column, slice(None), lengths)])


def score(texts, labels, **options):
    frame = pd.DataFrame({"text": texts, "label": labels})
    return library.train(frame, "label", **options).metrics["dev"]["accuracy"]


def list_tokens(texts):
    tokens = tokenize_texts(texts)
    rows = np.split(tokens.texts.values, tokens.texts.starts[1:-1])
    return [[tokens.words[i] for i in row] for row in rows]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Good, NOT bad. Ok", ["good", ",", "not", "(not) bad", ".", "ok"]),
        ("don’t a b c d", ["don't", "(not) a", "(not) b", "(not) c", "d"]),
        ("很好 ＯＫ", ["很", "好", "ok"]),
        ("अच्छा है ดีมาก", ["अच्छा", "है", "ดีมาก"]),
    ],
)
def test_tokens(text, tokens):
    assert list_tokens([text]) == [tokens]


@given(st.lists(st.lists(st.sampled_from(["not", "a", ".", " ", "é好", "\n"])).map(" ".join)))
def test_a_text_is_tokenized_apart_from_its_neighbours(texts):
    texts = [*texts, ""]
    assert list_tokens(texts) == [list_tokens([text])[0] for text in texts]


@given(st.lists(st.text("abé好", min_size=3, max_size=6), min_size=1))
def test_ngrams_match_scikit_learn(words):
    analyze = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5)).build_analyzer()
    hashes, ngrams = hash_ngrams(words), [analyze(word) for word in words]
    assert hashes.lengths.tolist() == [*map(len, ngrams)]
    own = np.unique(hashes.values, return_counts=True)[1]
    assert sorted(own) == sorted(np.unique(np.concatenate(ngrams), return_counts=True)[1])


def test_words_and_pairs_are_counted_as_by_scikit_learn():
    texts = make_reviews(90)["review"].tolist()
    (encoder, x), reference = encode(texts), CountVectorizer(ngram_range=(1, 2))
    expected, vocabulary = reference.fit_transform(texts).toarray(), encoder.vocabulary
    names = [vocabulary.get_name(term) for term in range(vocabulary.n_named)]
    assert sorted(names) == sorted(reference.vocabulary_)
    units = [0.5 if " " in name else 1 for name in names]
    own = x.sparse[:, : len(names)].toarray() / units
    assert np.array_equal(own, expected[:, [reference.vocabulary_[name] for name in names]])


@pytest.mark.parametrize("is_hinge", [True, False])
def test_dual_descent_matches_scikit_learn(is_hinge):
    frame = make_reviews(120)
    counts, y = encode(frame["review"])[1].sparse, np.where(frame["mood"] == "yes", 1.0, -1.0)
    x, terms = compute_tfidf(counts, compute_idf(counts)), np.zeros((counts.shape[1] + 1, 2), "f4")
    terms[:-1, VARIANCE], duals = 1, np.zeros(len(y))
    matrix = (x.indptr.astype(np.int64), x.indices.view(np.uint32), x.data)
    for _ in range(200):
        run_epoch(*matrix, np.arange(len(y)), y, np.full(len(y), 2.0), is_hinge, duals, terms)
    reference = LinearSVC(C=2, tol=1e-8) if is_hinge else Ridge(alpha=1 / 4)
    reference.set_params(fit_intercept=False).fit(x.toarray().astype(float), y)
    assert np.allclose(terms[:-1, WEIGHT], reference.coef_.ravel(), atol=1e-3)


@pytest.mark.parametrize("key", ["groups", "time", "copies"])
def test_out_of_fold_scores_know_nothing_of_their_own_subject(key):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(200), 4)
    labels = rng.integers(2, size=200)[subjects] * 1.0
    if key == "copies":
        subjects[400:], labels[400:] = np.arange(400, 800), rng.integers(2, size=400)
    encoder, x = encode(
        [f"q{i}a q{i}b {'' if key == 'copies' else draw_filler(rng)}" for i in subjects]
    )
    keys = {} if key == "copies" else {key: subjects}
    data = Dataset(x, tuple(encoder.features()), labels, (TargetInfo("y", ("a", "b")),), **keys)
    scorer, scores = fit_text_scorer(data, 0, FitContext())
    assert np.corrcoef(scorer.transform(x)[:, 0], labels)[0, 1] > 0.6
    assert np.corrcoef(scores[:, 0], labels)[0, 1] < 0.25


def test_thousands_of_telling_words_are_all_kept():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=16_000)
    words = 2 * rng.integers(3000, size=(len(labels), 3)) + labels[:, None]
    spellings = np.array([f"w{code}" for code in rng.permutation(6000)], object)
    assert score([*map(" ".join, spellings[words])], labels, algorithm="naive-bayes") > 0.99


@pytest.mark.parametrize("algorithm", ["gradient-boosting", "logistic-regression", "naive-bayes"])
@pytest.mark.parametrize(
    ("phrases", "filler"),
    [
        (("good, not bad", "bad, not good"), [f" {word} " for word in FILLER]),
        (("dog bites man", "man bites dog"), [f" {word} " for word in FILLER]),
        (("上海", "海上"), list("的一是了我人在有他这中大来")),
        (("ดีมาก", "มากดี"), ["ไป", "กิน", "น้ำ", "บ้าน", "รถ", "คน", "วัน", "เรา"]),
    ],
)
def test_order_counts_in_any_script(algorithm, phrases, filler):
    rng, labels = np.random.default_rng(0), np.arange(300) % 2
    texts = [phrases[label].join("".join(rng.choice(filler, 2)) for _ in "ab") for label in labels]
    assert score(texts, labels, algorithm=algorithm) > 0.93


def test_an_unseen_form_of_a_word_is_read_by_its_ngrams():
    rng, labels = np.random.default_rng(0), np.arange(300) % 2
    stems = ("disappoint", "delight")
    texts = [f"{draw_filler(rng)} {stems[own]}{at}" for at, own in enumerate(labels)]
    assert score(texts, labels) > 0.95


CLASSIFIERS = [n for n in registry.list_algorithms("classification") if n != "ordinal-regression"]


@pytest.mark.parametrize(
    "options",
    [
        *(f"-a {name}" for name in CLASSIFIERS),
        "-a svm -s kernel=linear",
        "-a bagging -s base=naive-bayes",
        "-a logistic-regression --select 8",
        "-a logistic-regression --pca 30",
    ],
)
def test_every_classifier_reads_texts_beside_numbers(mlcli, options):
    data, new = write(make_reviews().drop(columns="price")), make_reviews(60, 1)
    assert mlcli("train", data, "-t", "mood", *options.split(), "-o", "m.mlcli").status == 0
    model = library.load("m.mlcli")
    predictions = model.predict(new)
    assert np.mean(predictions["prediction"] == new["mood"]) > 0.8
    assert np.allclose(model.predict(new[7:8])["p_yes"], predictions["p_yes"][7], atol=1e-5)


@pytest.mark.parametrize("algorithm", ["gradient-boosting", "linear-regression"])
def test_a_text_adds_to_a_number(algorithm):
    # Without the text, the error is 1.
    result = library.train(make_reviews(), "price", drop=["mood"], algorithm=algorithm)
    assert result.metrics["dev"]["rmse"] < 0.55


def test_a_word_interacts_with_another_column():
    frame = make_reviews(1000)
    frame["mood"] = frame["review"].str.contains("kara|loso") ^ (frame["size"] > 0)
    result = library.train(frame[["review", "size", "mood"]], "mood")
    assert result.metrics["dev"]["accuracy"] > 0.9


@pytest.mark.parametrize("algorithm", ["isolation-forest", "gaussian-anomaly"])
@pytest.mark.filterwarnings("ignore:In 1 row")
def test_detectors_flag_a_foreign_text(algorithm):
    frame = make_reviews()[["review"]]
    frame.loc[5, "review"] = "ein ganz anderer Satz in einer fremden Sprache ohne bekannte Worte"
    scores = library.train(frame, algorithm=algorithm).model.predict(frame)["anomaly_score"]
    assert 5 in scores.nlargest(3).index


def test_components_of_a_text_name_its_words(mlcli):
    outcome = mlcli("train", write(make_reviews()[["review"]]), "-a", "pca", "-s", "components=2")
    assert "review (topic 1:" in outcome.out
    assert "reduced to topics" in outcome.err


@pytest.mark.parametrize("algorithm", ["gradient-boosting", "logistic-regression"])
def test_explain_names_the_words(mlcli, algorithm):
    frame = make_reviews().drop(columns="price")
    mlcli("train", write(frame), "-t", "mood", "-a", algorithm)
    explained = mlcli("explain", "--json").json
    assert explained["importance"][0]["column"] == "review"
    (words,) = (own for own in explained["words"] if own["column"] == "review")
    assert (set([*words["raising"]][:3]), set([*words["lowering"]][:3])) == (set(GOOD), set(BAD))
    if algorithm == "logistic-regression":
        coefficients = explained["coefficients"]
        assert coefficients["review: superb"] > 0.5 > -0.5 > coefficients["review: awful"]
    row, telling = mlcli("explain", "--row", 2, "--json").json, frame["review"][1].split()[-1]
    assert next(iter(row["words"]["review"])) == telling
    assert row["average"] + sum(row["contributions"].values()) == pytest.approx(row["value"])
    assert telling in mlcli("explain", "--row", 2).out.partition("each word of review")[2]
    mlcli("explain", "--feature", "review").refused("is a text")


def test_other_words_in_texts_of_the_same_length_are_drift():
    trained = library.train(make_reviews()[["review", "size", "mood"]], "mood")
    new = make_reviews(200, 1)
    for frame, expected in ((new, []), (new.assign(review=new["review"].str[::-1]), ["review"])):
        assert [
            own.column for own in library.drift(trained, frame).columns if own.drifted
        ] == expected


def test_predict_counts_rows_with_no_known_word(mlcli):
    mlcli("train", write(make_reviews()[["review", "mood"]]), "-a", "naive-bayes", "-t", "mood")
    (model,) = (run["model"] for run in mlcli("runs", "--json").json)
    known = write(pd.DataFrame({"review": ["superb zzz"] * 3}), "known.csv")
    assert "no word" not in mlcli("predict", model, known).err
    # Long enough to be read in several batches.
    texts = ["superb " + "x" * 400, "zzz qqq !" + "x" * 400] * 30_000
    outcome = mlcli("predict", model, write(pd.DataFrame({"review": texts})), "-o", "out.csv")
    assert "In 30,000 rows, 'review' has no word known" in outcome.err


@pytest.mark.parametrize("algorithm", ["linear-regression", "knn"])
def test_made_features_work_beside_text(algorithm):
    frame, rng = make_reviews(500).drop(columns="title"), np.random.default_rng(1)
    frame = frame.assign(mood=rng.choice(list("abcd"), 500), depth=rng.normal(size=500).round(3))
    frame["price"] += 2 * frame["size"] * frame["depth"]
    options = {"algorithm": algorithm, "pairs": 1, "crosses": 1, "target_encode": 3}
    result = library.train(frame[:400], "price", **options)
    assert any("depth * size" in found.message for found in result.findings)
    good, bad = (
        result.model.predict(frame[400:].assign(review=f"kara loso mitu nuvi {word}"))["prediction"]
        for word in ("superb", "awful")
    )
    assert (good - bad).mean() > 1


def test_pca_is_refitted_when_more_rows_give_fewer_topics():
    frame = pd.DataFrame({"note": [""] * 115, "x": np.random.default_rng(0).normal(size=115)})
    frame.loc[74, "note"] = "late"
    result = library.train(frame, algorithm="pca", types={"note": "text"})
    assert len(result.model.predict(frame)) == 115
