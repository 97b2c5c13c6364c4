"""sklearn-crfsuite's scorers, for scikit-learn's grid search and cross-validation."""

from sklearn.metrics import make_scorer

from fewlabel.compat.sklearn_crfsuite import metrics

__all__ = ["flat_accuracy", "sequence_accuracy"]

flat_accuracy = make_scorer(metrics.flat_accuracy_score)
sequence_accuracy = make_scorer(metrics.sequence_accuracy_score)
