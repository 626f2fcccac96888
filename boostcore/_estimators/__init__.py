"""The scikit-learn base classes, and the parsing of parameters and `fit` arguments."""
