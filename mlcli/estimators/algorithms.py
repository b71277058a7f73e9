"""One estimator for each algorithm and task, with the algorithm's settings as parameters."""

from mlcli.estimators.parameters import from_algorithm
from mlcli.estimators.supervised import (
    Classifier,
    CountClassifier,
    LinearCoefficients,
    OrdinalClassifier,
    Regressor,
)
from mlcli.estimators.unsupervised import (
    Clusterer,
    DimensionReducer,
    LinearReducer,
    OutlierDetector,
)


@from_algorithm("linear-regression")
class LinearRegression(LinearCoefficients, Regressor):
    """Linear regression, with optional L1 and L2 penalties and polynomial terms."""


@from_algorithm("logistic-regression")
class LogisticRegression(LinearCoefficients, Classifier):
    """Logistic regression, binary or multinomial."""


@from_algorithm("ordinal-regression")
class OrdinalRegression(OrdinalClassifier):
    """Ordinal logistic regression (proportional odds)."""


@from_algorithm("naive-bayes")
class GaussianNB(Classifier):
    """Naive Bayes with Gaussian numbers. A DataFrame's categories and text are counted."""


@from_algorithm("naive-bayes")
class MultinomialNB(CountClassifier):
    """Naive Bayes for a matrix of counts, such as words."""


@from_algorithm("knn")
class KNeighborsClassifier(Classifier):
    """k-nearest neighbors for classification."""


@from_algorithm("knn")
class KNeighborsRegressor(Regressor):
    """k-nearest neighbors for regression."""


@from_algorithm("decision-tree")
class DecisionTreeClassifier(Classifier):
    """Decision tree (CART) for classification."""


@from_algorithm("decision-tree")
class DecisionTreeRegressor(Regressor):
    """Decision tree (CART) for regression."""


@from_algorithm("random-forest")
class RandomForestClassifier(Classifier):
    """Random forest for classification."""


@from_algorithm("random-forest")
class RandomForestRegressor(Regressor):
    """Random forest for regression."""


@from_algorithm("extra-trees")
class ExtraTreesClassifier(Classifier):
    """Extremely randomized trees for classification."""


@from_algorithm("extra-trees")
class ExtraTreesRegressor(Regressor):
    """Extremely randomized trees for regression."""


@from_algorithm("gaussian-process")
class GaussianProcessClassifier(Classifier):
    """Gaussian process regression on class indicators, with calibrated probabilities."""


@from_algorithm("gaussian-process")
class GaussianProcessRegressor(Regressor):
    """Gaussian process regression, with a Matérn kernel and a length scale for each column."""


@from_algorithm("bagging")
class BaggingClassifier(Classifier):
    """Bagging for classification."""


@from_algorithm("bagging")
class BaggingRegressor(Regressor):
    """Bagging for regression."""


@from_algorithm("adaboost")
class AdaBoostClassifier(Classifier):
    """AdaBoost for classification."""


@from_algorithm("adaboost")
class AdaBoostRegressor(Regressor):
    """AdaBoost for regression."""


@from_algorithm("gradient-boosting")
class GradientBoostingClassifier(Classifier):
    """Histogram-based gradient boosting for classification."""


@from_algorithm("gradient-boosting")
class GradientBoostingRegressor(Regressor):
    """Histogram-based gradient boosting for regression."""


@from_algorithm("neural-network")
class MLPClassifier(Classifier):
    """Multilayer perceptron for classification."""


@from_algorithm("neural-network")
class MLPRegressor(Regressor):
    """Multilayer perceptron for regression."""


@from_algorithm("ensemble")
class EnsembleClassifier(Classifier):
    """A weighted blend of algorithms for classification."""


@from_algorithm("ensemble")
class EnsembleRegressor(Regressor):
    """A weighted blend of algorithms for regression."""


@from_algorithm("svm")
class SVC(Classifier):
    """Support vector classification, with calibrated probabilities."""


@from_algorithm("svm")
class SVR(Regressor):
    """Support vector regression."""


@from_algorithm("self-training")
class SelfTrainingClassifier(Classifier):
    """Self-training. The label -1 marks an unlabelled row."""


@from_algorithm("generative-mixture")
class GenerativeMixtureClassifier(Classifier):
    """A semi-supervised mixture model of each class. The label -1 marks an unlabelled row."""


@from_algorithm("transductive-svm")
class TransductiveSVC(Classifier):
    """A transductive support vector machine. The label -1 marks an unlabelled row."""


@from_algorithm("kmeans")
class KMeans(Clusterer):
    """k-means clustering."""


@from_algorithm("gaussian-mixture")
class GaussianMixture(Clusterer):
    """Clustering with a Gaussian mixture model."""


@from_algorithm("pca")
class PCA(LinearReducer):
    """Principal component analysis."""


@from_algorithm("autoencoder")
class Autoencoder(DimensionReducer):
    """Dimensionality reduction with an autoencoder."""


@from_algorithm("isolation-forest")
class IsolationForest(OutlierDetector):
    """Outlier detection with an isolation forest."""


@from_algorithm("gaussian-anomaly")
class GaussianAnomalyDetector(OutlierDetector):
    """Outlier detection by the density of one Gaussian."""


@from_algorithm("autoencoder")
class AutoencoderDetector(OutlierDetector):
    """Outlier detection by an autoencoder's reconstruction error."""
