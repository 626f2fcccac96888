import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from dask_cases import UNEVEN, make_mixed_table, serialize_model, to_dask
from sklearn.exceptions import NotFittedError

import boostcore.dask
from boostcore import BoostClassifier, GradientBoostingClassifier, LGBMClassifier, XGBRegressor

X, Y = make_mixed_table(1000)


def test_parquet_with_dates_and_per_file_categories(workers, tmp_path):
    workers(2)
    table = X.assign(day=pd.date_range("2020-01-01", periods=1000), spare=0, label=Y > 2)
    for number in range(5):
        partition = table[200 * number :][:200].astype({"shop": "category"})
        partition.to_parquet(tmp_path / f"{number}.parquet", index=False)
    frame, columns = dd.read_parquet(tmp_path), ["a", "count", "shop", "item", "day"]
    model = BoostClassifier(n_estimators=3, categorical_features=["count"])
    expected = serialize_model(model.fit(table[columns], table["label"]))
    assert serialize_model(boostcore.dask.fit(model, frame[columns], frame["label"])) == expected


def test_parquet_files_that_are_read_twice_keep_their_partitions(workers, tmp_path):
    workers(2)
    dd.from_pandas(X.assign(label=Y), npartitions=6).to_parquet(tmp_path)
    features = dd.read_parquet(tmp_path, columns=list(X)[:-1])
    model = XGBRegressor(n_estimators=2)
    expected = serialize_model(model.fit(X.iloc[:, :-1], Y))
    labels = dd.read_parquet(tmp_path, columns=["label"])["label"]
    assert serialize_model(boostcore.dask.fit(model, features, labels)) == expected


def test_sparse_chunks_of_any_format(workers):
    workers(2)
    values, model = X[["count", "with_nan"]].fillna(0).to_numpy(), XGBRegressor(n_estimators=2)
    expected = serialize_model(model.fit(scipy.sparse.coo_matrix(values), Y))
    array = to_dask(values).map_blocks(scipy.sparse.coo_matrix)
    assert serialize_model(boostcore.dask.fit(model, array, to_dask(Y))) == expected


def test_array_with_arbitrary_chunks(workers):
    workers(2)
    values, model = X.select_dtypes("number").to_numpy(), XGBRegressor(n_estimators=2)
    expected = serialize_model(model.fit(values, Y))
    array = da.from_array(values, (300, 2))
    assert (
        serialize_model(boostcore.dask.fit(model, array, da.from_array(Y.to_numpy(), 70)))
        == expected
    )
    assert np.array_equal(boostcore.dask.predict(model, array).compute(), model.predict(values))
    leaves = boostcore.dask.predict(model, array, "apply")
    assert leaves.shape == (1000, 2)
    assert np.array_equal(leaves.compute(), model.apply(values))


def test_predictions_keep_index_and_name_classes(workers):
    workers(2)
    frame = X.set_axis(X.index * 2)
    model = LGBMClassifier(n_estimators=3).fit(frame, np.where(Y > 2, "high", "low"))
    labels = boostcore.dask.predict(model, to_dask(frame, UNEVEN)).compute()
    assert labels.index.equals(frame.index)
    assert labels.tolist() == model.predict(frame).tolist()
    expected = pd.DataFrame(model.predict_proba(frame), frame.index, ["high", "low"])
    lazy = boostcore.dask.predict(model, to_dask(frame), "predict_proba")
    pd.testing.assert_frame_equal(lazy.compute(), expected)


def test_offset_is_partitioned_with_rows():
    values, labels = X[["a", "b"]].to_numpy(), np.digitize(Y, [1, 4])
    margins = np.random.default_rng(0).normal(size=(1000, 3))
    model = LGBMClassifier(n_estimators=2).fit(values, labels, init_score=margins)
    array, offset = da.from_array(values, (300, 1)), da.from_array(margins, (70, 2))
    lazy = boostcore.dask.predict(model, array, "predict_proba", init_score=offset)
    assert lazy.shape == (1000, 3)
    expected = model.predict_proba(values, init_score=margins)
    assert np.array_equal(lazy.compute(scheduler="synchronous"), expected)

    model = XGBRegressor(n_estimators=2).fit(X, Y, base_margin=Y / 2)
    lazy = boostcore.dask.predict(model, to_dask(X, UNEVEN), offset=to_dask(Y / 2, UNEVEN))
    assert np.array_equal(lazy.compute(scheduler="synchronous"), model.predict(X, offset=Y / 2))
    with pytest.raises(TypeError, match="offset must be a Dask array"):
        boostcore.dask.predict(model, to_dask(X), offset=Y)
    with pytest.raises(TypeError, match="both arrays, or both frames"):
        boostcore.dask.predict(model, to_dask(X), offset=to_dask(Y.to_numpy()))


def test_predict_with_non_class_outputs():
    model = LGBMClassifier(n_estimators=2).fit(X, Y > 2)
    lazy = boostcore.dask.predict(model, to_dask(X), "predict_proba", pred_contrib=True)
    expected = model.predict_proba(X, pred_contrib=True)
    assert np.array_equal(lazy.compute(scheduler="synchronous"), expected)
    with pytest.raises(ValueError, match="apply gives 3 dimensions"):
        boostcore.dask.predict(
            GradientBoostingClassifier(n_estimators=1).fit(X, Y > 2), to_dask(X), "apply"
        )


def test_prediction_is_lazy():
    model = XGBRegressor(n_estimators=1).fit(np.eye(2), [0, 1])
    broken = da.ones((4, 2), chunks=2).map_blocks(lambda _: 1 / 0, meta=np.empty((0, 2)))
    lazy = boostcore.dask.predict(model, broken)
    with pytest.raises(ZeroDivisionError):
        lazy.compute(scheduler="synchronous")
    with pytest.raises(ValueError, match="X has 1 features"):
        boostcore.dask.predict(model, broken[:, :1])
    with pytest.raises(ValueError, match="method must be one of"):
        boostcore.dask.predict(model, broken, "predict_proba")
    with pytest.raises(NotFittedError):
        boostcore.dask.predict(XGBRegressor(), broken)
