"""Trains on two real tables that scikit-learn ships."""

from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split

from boostcore import BoostClassifier, BoostRegressor, instruction_set

print(f"Using the {instruction_set()} kernels.")

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
classifier = BoostClassifier().fit(X, y)
print(f"Digits: accuracy {classifier.score(X_test, y_test):.3f}")

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=1)
X, X_val, y, y_val = train_test_split(X, y, random_state=1)
regressor = BoostRegressor(max_leaves=4, early_stopping_rounds=20)
regressor.fit(X, y, X_val=X_val, y_val=y_val)
print(f"Diabetes: R2 {regressor.score(X_test, y_test):.3f} with {regressor.n_iter_} trees")
