import os
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import scipy.sparse
from dask import delayed
from dask_cases import UNEVEN, assert_same_fit, make_mixed_table, serialize_model, to_dask

import boostcore.dask
from boostcore import BoostRegressor, LGBMRegressor, XGBClassifier, XGBRegressor
from boostcore.dask import _transport, _worker

X, Y = make_mixed_table(2000)


def count_mailboxes():
    return len(_transport._mailboxes)


def test_fit_recovers_identical_model_after_worker_failure(workers, monkeypatch):
    client, reported_rounds, replayed = workers(2), [], []

    def kill_the_first_worker(progress):
        reported_rounds.append(progress.n_rounds)
        if progress.n_rounds == 4:
            busy = [worker for worker, count in client.run(count_mailboxes).items() if count]
            os.kill(client.run(os.getpid)[min(busy)], signal.SIGTERM)

    def attempt(job, infos, restored_rounds, seconds):
        replayed.append(len(restored_rounds))
        return _worker.Attempt(job, infos, restored_rounds, seconds)

    monkeypatch.setattr("boostcore.dask._driver.Attempt", attempt)
    model = BoostRegressor(n_estimators=7, n_members=2, sampling="mvs", max_leaves=4)
    expected = serialize_model(model.fit(X, Y))
    boostcore.dask.fit(
        model.set_params(callbacks=[kill_the_first_worker]), to_dask(X, UNEVEN), to_dask(Y, UNEVEN)
    )
    assert serialize_model(model) == expected
    assert reported_rounds == [1, 2, 3, 4, 5, 6, 7]
    assert replayed[0] == 0 < replayed[-1]


def test_concurrent_fits_finish(workers):
    workers(2)
    models = [LGBMRegressor(n_estimators=10), XGBRegressor(n_estimators=10)]
    with ThreadPoolExecutor() as pool:
        fitted = list(pool.map(lambda model: assert_same_fit(model, X, Y), models))
    assert [model.n_iter_ for model in fitted] == [10, 10]


def test_callback_error_releases_workers_and_preserves_estimator(workers):
    client = workers(2)
    model = XGBRegressor(callbacks=[lambda _: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        boostcore.dask.fit(model, to_dask(X), to_dask(Y))
    assert not model.__sklearn_is_fitted__()
    while any(client.run(count_mailboxes).values()):
        time.sleep(0.05)


def test_interrupted_fit_releases_mailboxes(threads, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(_transport, "UNCLAIMED_SECONDS", 0.05)
    monkeypatch.setattr(threads, "submit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        boostcore.dask.fit(XGBRegressor(), to_dask(X), to_dask(Y))
    while count_mailboxes():
        time.sleep(0.05)


def test_unpicklable_error_is_raised_as_runtime_error(threads):
    def metric(y, predictions):
        raise KeyError("no luck", threading.Lock())

    rows = to_dask(X), to_dask(Y)
    with pytest.raises(RuntimeError, match=r"KeyError: .'no luck'"):
        boostcore.dask.fit(XGBRegressor(eval_metric=metric), *rows, eval_set=[rows])


def test_time_limit_stops_workers_in_same_round(workers):
    workers(2)
    model = BoostRegressor(n_estimators=1000, time_limit=1e-6)
    assert boostcore.dask.fit(model, to_dask(X), to_dask(Y)).n_iter_ == 1


def test_worker_errors_and_warnings_propagate(workers):
    workers(2)
    y = np.arange(100.0)
    constant = to_dask(np.ones((100, 2)))
    with pytest.warns(UserWarning, match="Every column of X is constant"):
        boostcore.dask.fit(XGBRegressor(n_estimators=1), constant, to_dask(y))
    with pytest.raises(ValueError, match=r"needs targets of 0 or more.*first in row 99"):
        boostcore.dask.fit(BoostRegressor(loss="poisson"), constant, to_dask(98 - y))
    with pytest.raises(ValueError, match=r"(?s)y is missing.*first in row 10.*partition 1 of X"):
        boostcore.dask.fit(XGBClassifier(), constant, to_dask(np.where(y == 60, np.nan, y % 2)))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_nondeterministic_partitions_raise(workers, form):
    workers(2)
    ones = da.ones((100, 2), chunks=50)
    nondeterministic = ones.map_blocks(lambda block: form(block * uuid.uuid4().time_low))
    with pytest.raises(ValueError, match="had other rows when it was computed again"):
        boostcore.dask.fit(XGBRegressor(), nondeterministic, da.arange(100))


def test_mismatched_partitions_raise(workers):
    workers(2)
    with pytest.raises(ValueError, match=r"A partition of X has 1000 rows, but that of y has \d+"):
        boostcore.dask.fit(XGBRegressor(), to_dask(X), to_dask(Y, (0, 0.4, 1)))
    swapped = dd.from_delayed([delayed(X[["b", "a"]])], X[["a", "b"]][:0], verify_meta=False)
    with pytest.raises(ValueError, match=r"has the columns \('b', 'a'\), but its meta"):
        boostcore.dask.fit(XGBRegressor(), swapped, to_dask(Y, (0, 1)))


def test_reordered_target_index_warns(workers):
    workers(2)
    reversed_y = to_dask(Y).map_partitions(lambda partition: partition[::-1])
    with pytest.warns(UserWarning, match="y has the index of X in another order"):
        boostcore.dask.fit(XGBRegressor(n_estimators=1), to_dask(X), reversed_y)


def test_parse_checks_use_all_partitions(workers):
    workers(2)
    frame = X[:6].assign(shop=["1.5", "1.5", "2.5", "2.5", "3.5", "3.5"])
    thirds = 0, 1 / 3, 2 / 3, 1
    with pytest.raises(ValueError, match=r"'shop' of X is text .* that look like numbers"):
        boostcore.dask.fit(XGBRegressor(), to_dask(frame, thirds), to_dask(Y[:6], thirds))
