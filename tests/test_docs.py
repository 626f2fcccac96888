"""Runs the Python examples of each documentation page in order, on the data defined here.

A fixture named `<page>_page` provides extra variables, and a function named `check_<page>_results`
asserts on the variables that the examples define.
"""

import re
from pathlib import Path

import distributed
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from matplotlib import pyplot
from optional_imports import import_onnxruntime

import boostcore

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
CODE = re.compile(r"^```.*?^```", re.S | re.M)
LINK = re.compile(r"]\((?!https?:)([^#)]*)#?([^)]*)\)")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
Y = (X[:, 0] + RNG.normal(size=120) > 0) * 1
FRAME = pd.DataFrame({"age": 40 + 9 * X[:, 0], "job": ["cook", "nurse", None, "vet"] * 30})
QUERIES = np.arange(120) // 10


def create_split_variables(**tables):
    suffixes = ["", "_new", "_test", "_val"]
    return {name + suffix: table for name, table in tables.items() for suffix in suffixes}


@pytest.fixture
def dask_page(monkeypatch):
    """Replace `Client`, for any address, with the client of an in-process cluster."""
    Path("customers").mkdir()
    for index in range(2):
        FRAME.assign(left=Y)[index::2].to_parquet(f"customers/{index}.parquet", index=False)
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        monkeypatch.setattr("dask.distributed.Client", lambda *_, **__: client)
        yield {"client": client}


@pytest.fixture
def explaining_page():
    return create_split_variables(X=FRAME.fillna({"job": "none"}))


@pytest.fixture
def exporting_page():
    return {"model": boostcore.BoostClassifier(n_estimators=5).fit(FRAME, Y)}


@pytest.fixture
def importing_page():
    return {
        "lightgbm_model": lightgbm.LGBMClassifier(n_estimators=2, n_jobs=1).fit(X, Y),
        "xgboost_model": xgboost.XGBClassifier(n_estimators=2, n_jobs=1).fit(X, Y),
    }


@pytest.fixture
def losses_page():
    return {"policies": FRAME.assign(years=np.exp(X[:, 1])), "n_claims": Y}


@pytest.fixture
def ranking_page():
    frame = FRAME.assign(query=QUERIES)
    return {"frame": frame, "candidates": frame, "grades": Y}


@pytest.fixture
def saving_page():
    return {"model": boostcore.BoostRegressor(n_estimators=5).fit(X, Y)}


def check_readme_results(model, new, **_):
    assert model.predict(new).tolist() == ["stays", "leaves"]


def check_dask_results(model, table, **variables):
    actual = variables["chances"].compute()
    np.testing.assert_array_equal(actual, model.predict_proba(table.compute()))


def check_exporting_results(model, labels, probabilities, **variables):
    np.testing.assert_array_equal(labels, model.predict(FRAME))
    np.testing.assert_allclose(probabilities, model.predict_proba(FRAME))
    np.testing.assert_allclose(variables["chances"], model.predict_proba(FRAME)[:, 1])


def check_importing_results(model, lightgbm_model, **_):
    assert type(model) is boostcore.LGBMClassifier
    np.testing.assert_allclose(model.predict_proba(X), lightgbm_model.predict_proba(X))


def check_serving_results(model, **_):
    assert model.predict_one({"age": 41, "job": "nurse"})


@pytest.fixture(autouse=True)
def isolate_global_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.close("all"))
    with sklearn.config_context():
        yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda page: page.stem,
)
def test_examples_run_with_documented_results(page, request):
    text, topic = page.read_text("utf-8"), page.stem.lower().replace("-", "_")
    examples = list(EXAMPLE.finditer(text))
    if any("import onnxruntime" in example[1] for example in examples):
        import_onnxruntime()

    names = create_split_variables(X=X, y=Y, frame=FRAME) | {"queries": QUERIES}
    if f"{topic}_page" in globals():
        names |= request.getfixturevalue(f"{topic}_page")
    for example in examples:
        padding = "\n" * text.count("\n", 0, example.start(1))  # tracebacks give the page's lines
        exec(compile(padding + example[1], page, "exec"), names)
    if check_page := globals().get(f"check_{topic}_results"):
        check_page(**names)


def get_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", CODE.sub("", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_link_targets_exist(page):
    for path, anchor in LINK.findall(CODE.sub("", page.read_text("utf-8"))):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in get_anchors(target), f"{path}#{anchor}"
