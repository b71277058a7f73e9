"""The tag that stands for each stored type in a model file.

A tag is part of the format and never changes. The class that it leads to may be renamed or moved.
"""

from importlib import import_module
from typing import Any

from mlcli.core.formatting import quote
from mlcli.core.stored import InvalidModel, Stored

# By tag: module.Class, under mlcli. A module is imported only when a file holds one of its types.
STORED_TYPES = {
    "loss.absolute": "engines.losses.Absolute",
    "loss.squared": "engines.losses.Squared",
    "loss.logistic": "engines.losses.Logistic",
    "loss.softmax": "engines.losses.Softmax",
    "loss.proportional_odds": "algorithms.linear.ordinal.ProportionalOdds",
    "schema": "io.schema.Schema",
    "schema.target": "io.target.Target",
    "schema.levels": "io.categories.Levels",
    "schema.feature": "core.dataset.Feature",
    "schema.label_type": "io.labels.LabelType",
    "schema.encoder": "io.encoders.TableEncoder",
    "schema.number": "io.encoders.NumberEncoder",
    "schema.number_format": "io.number_format.NumberFormat",
    "schema.date_format": "io.date_format.DateFormat",
    "schema.tags": "io.encoders.TagEncoder",
    "schema.date": "io.encoders.DateEncoder",
    "schema.category": "io.encoders.CategoryEncoder",
    "schema.text": "io.encoders.TextEncoder",
    "schema.sparse_text": "io.text_encoder.SparseTextEncoder",
    "schema.vocabulary": "core.vocabulary.Vocabulary",
    "model": "tasks.fitted_model.FittedModel",
    "run": "tasks.fitted_model.RunRecord",
    "run.validation": "tasks.validation.Validation",
    "run.structure": "tasks.validation.Structure",
    "run.validated_fit": "tasks.validation.ValidatedFit",
    "run.baseline": "metrics.baseline.Baseline",
    "run.history": "core.fitting.History",
    "run.diagnosis": "core.findings.Diagnosis",
    "run.suggestion": "core.findings.Suggestion",
    "run.finding": "core.findings.Finding",
    "compose.pipeline": "core.composition.PipelineModel",
    "compose.columns": "core.composition.ColumnSelector",
    "compose.feature_union": "core.composition.FeatureUnion",
    "compose.transformers": "core.composition.TransformerChain",
    "compose.predictor_union": "core.composition.PredictorUnion",
    "preprocess.numeric": "preprocessing.numeric.NumericPreprocessor",
    "preprocess.polynomial": "preprocessing.polynomial.PolynomialFeatures",
    "preprocess.piecewise_linear": "preprocessing.piecewise_linear.PiecewiseLinearEncoder",
    "preprocess.target_encoding": "preprocessing.target_encoder.TargetEncoder",
    "preprocess.ridge_feature": "preprocessing.ridge_feature.RidgeFeature",
    "preprocess.heavy_tails": "preprocessing.heavy_tails.TailCompressor",
    "preprocess.log": "algorithms.tree.linear_start.LogTransform",
    "preprocess.pairs": "preprocessing.interactions.PairFeatures",
    "preprocess.cross": "preprocessing.interactions.CategoryCross",
    "preprocess.quantile": "preprocessing.quantile.QuantileEncoder",
    "preprocess.lsa": "preprocessing.lsa.LatentSemanticAnalysis",
    "preprocess.tfidf": "preprocessing.tfidf.TfidfScaler",
    "preprocess.text": "preprocessing.text.DenseTextFeatures",
    "preprocess.text.scores": "preprocessing.text_scores.TextScorer",
    "preprocess.text.topics": "preprocessing.lsa.TextTopics",
    "preprocess.text.words": "preprocessing.text.WordCounts",
    "preprocess.text.rare_words": "preprocessing.text.RareWordShare",
    "preprocess.trend": "preprocessing.trend.TrendModel",
    "output.exp": "preprocessing.target.InverseLogTarget",
    "output.rescale": "preprocessing.target.InverseTargetScaler",
    "output.clip": "preprocessing.target.ClipProbabilities",
    "output.temperature": "engines.calibration.TemperatureScaling",
    "output.platt": "algorithms.svm.platt.PlattScaling",
    "output.matrix_scaling": "algorithms.svm.platt.MatrixScaling",
    "output.heads": "algorithms.neural.heads.OutputHeads",
    "linear": "algorithms.linear.base.LinearModel",
    "naive_bayes": "algorithms.naive_bayes.NaiveBayesModel",
    "neighbors": "algorithms.neighbors.NeighborsModel",
    "svm": "algorithms.svm.solver.SVMDecisionFunction",
    "svm.kernel": "algorithms.svm.kernel_functions.KernelFunction",
    "gaussian_process": "algorithms.gaussian_process.experts.GaussianProcessModel",
    "gaussian_process.covariance": "algorithms.gaussian_process.covariance.Covariance",
    "gaussian_process.link": "algorithms.gaussian_process.link.IndicatorLink",
    "trees": "engines.trees.Trees",
    "trees.each": "ensemble.averaging.TreeOutputs",
    "boosting": "algorithms.tree.series.BoostedModel",
    "network": "algorithms.neural.network.Network",
    "network.embedding": "algorithms.neural.embedding.PeriodicEmbedding",
    "network.layer": "algorithms.neural.network.DenseLayer",
    "ensemble.blend": "ensemble.blend_weights.WeightedAverage",
    "ensemble.sum": "core.composition.WeightedSum",
    "ensemble.median": "ensemble.averaging.WeightedMedian",
    "ensemble.vote": "ensemble.averaging.HardVote",
    "gaussians": "engines.gaussians.Gaussians",
    "generative_mixture": "algorithms.generative_mixture.MixtureEnsemble",
    "generative_mixture.components": "algorithms.generative_mixture.MixtureComponents",
    "cluster.kmeans": "algorithms.cluster.kmeans.KMeansModel",
    "cluster.gaussian_mixture": "algorithms.cluster.gaussian_mixture.GaussianMixtureModel",
    "cluster.k_search": "algorithms.cluster.base.ClusterCountSearch",
    "pca": "algorithms.pca.PCAModel",
    "autoencoder": "algorithms.neural.autoencoder.AutoencoderModel",
    "anomaly.blank_floor": "preprocessing.blank_rows.BlankScoreFloor",
    "anomaly.gaussian": "algorithms.anomaly.gaussian.GaussianAnomalyModel",
    "anomaly.isolation_forest": "algorithms.anomaly.isolation_forest.IsolationForestModel",
    "feature_statistics": "engines.feature_statistics.FeatureStatistics",
    "drift.summary": "inspection.drift.summary.TrainingSummary",
    "drift.shares": "inspection.drift.shares.Shares",
    "rules": "tasks.rules.rule_set.RuleSet",
    "rules.vocabulary": "tasks.rules.transactions.ItemVocabulary",
    "rules.column": "tasks.rules.transactions.ItemColumn",
    "agent": "tasks.reinforcement.agent.Agent",
    "agent.table": "tasks.reinforcement.q_learning.QTable",
    "agent.discretizer": "tasks.reinforcement.q_learning.StateDiscretizer",
    "agent.network": "tasks.reinforcement.dqn.QNetwork",
    "agent.encoder": "tasks.reinforcement.dqn.StateEncoder",
    "environment.gymnasium": "tasks.reinforcement.envs.gym.GymEnvironment",
    "environment.grid": "tasks.reinforcement.envs.grid.GridWorld",
    "environment.tic_tac_toe": "tasks.reinforcement.envs.tic_tac_toe.TicTacToe",
}
_TAGS = {f"mlcli.{path}": tag for tag, path in STORED_TYPES.items()}


def get_tag(value: Stored) -> str:
    return _TAGS[f"{type(value).__module__}.{type(value).__name__}"]


def import_stored_type(tag: str) -> Any:
    if tag not in STORED_TYPES:
        raise InvalidModel(f"it holds the unknown type {quote(tag)}")
    module, _, name = STORED_TYPES[tag].rpartition(".")
    return getattr(import_module(f"mlcli.{module}"), name)
