"""Trains four boosting APIs on the Wisconsin breast cancer data."""

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split

from boostcore import AdaBoostClassifier, CatBoostClassifier, LGBMClassifier, XGBClassifier

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)

for estimator_class in AdaBoostClassifier, XGBClassifier, LGBMClassifier, CatBoostClassifier:
    model = estimator_class(n_estimators=100, random_state=42).fit(X_train, y_train)
    print(f"{estimator_class.__name__:20}{accuracy_score(y_test, model.predict(X_test)):.4f}")
