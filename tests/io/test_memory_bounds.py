"""An invalid file is a ValueError, and its declared sizes are never allocated."""

import io
import json
import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from stored_cases import X, Y

import boostcore
from boostcore._estimators import saving
from boostcore._io import container
from boostcore._io.archives import read_arrays
from boostcore._io.values import pack, unpack
from boostcore.callback import Checkpoint

MAX_PEAK_BYTES = 2_000_000  # the files are below 100 kB


def create_npy(shape, dtype, data=b""):
    stream = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + data


def create_archive(array, compression=zipfile.ZIP_STORED, reference_count=1):
    text, stream = json.dumps([{"array": "0"}] * reference_count).encode(), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("json.npy", create_npy((len(text),), "|u1", text))
        archive.writestr("0.npy", array, compression)
    return stream.getvalue()


def create_archive_with_wrong_size():
    content = bytearray(create_archive(create_npy((1,), "<f8", bytes(8))))
    struct.pack_into("<II", content, content.rindex(b"PK\x01\x02") + 20, 2**31, 2**31)
    return bytes(content)


INVALID_ARCHIVES = {
    "compressed": (
        lambda: create_archive(create_npy((10**7,), "|u1", bytes(10**7)), zipfile.ZIP_DEFLATED),
        "'0.npy' is compressed",
    ),
    "large shape": (lambda: create_archive(create_npy((10**8,), "<f8")), "declares shape"),
    "huge shape": (lambda: create_archive(create_npy((2**40, 2**10), "<f8")), "declares shape"),
    "huge empty shape": (lambda: create_archive(create_npy((10**12, 0), "<f8")), "declares shape"),
    "huge item": (lambda: create_archive(create_npy((1,), "|S1000000000")), "declares shape"),
    "empty items": (lambda: create_archive(create_npy((10**12,), "|S0")), "has dtype"),
    "objects": (lambda: create_archive(create_npy((1,), "|O", bytes(8))), "has dtype object"),
    "repeated reference": (
        lambda: create_archive(create_npy((50_000,), "|u1", bytes(50_000)), reference_count=999),
        "KeyError",
    ),
    "directory size": (create_archive_with_wrong_size, "the entries declare"),
    "no archive": (lambda: create_npy((2**50,), "<f8"), "BadZipFile"),
}


def assert_rejected_in_bounded_memory(read, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"has invalid content: .*{message}"):
            read()
        assert tracemalloc.get_traced_memory()[1] < MAX_PEAK_BYTES
    finally:
        tracemalloc.stop()


def fit_with_checkpoint(path):
    return boostcore.XGBRegressor(n_estimators=2, callbacks=[Checkpoint(path)]).fit(X, Y)


@pytest.mark.parametrize("name", INVALID_ARCHIVES)
def test_invalid_archive_is_rejected_by_every_reader(name, tmp_path):
    create_content, message = INVALID_ARCHIVES[name]
    content, path = create_content(), tmp_path / "file"
    path.write_bytes(container.write_container(container.MODEL_MAGIC, content))
    assert_rejected_in_bounded_memory(lambda: boostcore.load(path), message)

    class InvalidModel:
        def __reduce__(self):
            return boostcore.BoostRegressor, (), {"_fitted": (path.read_bytes(), [])}

    pickled = pickle.dumps(InvalidModel())
    assert_rejected_in_bounded_memory(lambda: pickle.loads(pickled), message)
    path.write_bytes(container.write_container(container.CHECKPOINT_MAGIC, content))
    assert_rejected_in_bounded_memory(lambda: fit_with_checkpoint(path), message)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("n_splits", np.array([10**7, 3])),
        ("n_splits", np.array([2**62, 2**62])),
        ("n_splits", np.array([10**7, -(10**7)])),
        ("trees_per_round", -1),
        ("learning_rates", np.ones(1)),
    ],
)
def test_checkpoint_with_inconsistent_counts_is_rejected(key, value, tmp_path):
    fit_with_checkpoint(path := tmp_path / "fit.rounds")
    content_fields = unpack(
        container.read_container(container.CHECKPOINT_MAGIC, path.read_bytes(), ""), {}
    )
    path.write_bytes(
        container.write_container(
            container.CHECKPOINT_MAGIC, pack(content_fields | {key: value}, {}, repr)
        )
    )
    assert_rejected_in_bounded_memory(lambda: fit_with_checkpoint(path), key)


def test_label_dtype_with_huge_items_is_rejected(tmp_path):
    model = boostcore.XGBClassifier(n_estimators=1).fit(X, np.c_[Y > 3, Y > 4])
    model.save(path := tmp_path / "model.boost")
    content_fields = unpack(
        container.read_container(container.MODEL_MAGIC, path.read_bytes(), ""), saving.RECORDS
    )
    object.__setattr__(content_fields["target"], "mark_type", np.dtype("S1000000000"))
    path.write_bytes(
        container.write_container(container.MODEL_MAGIC, pack(content_fields, saving.RECORDS, repr))
    )
    assert_rejected_in_bounded_memory(lambda: boostcore.load(path), "mark_type")


def test_read_arrays_agrees_with_numpy():
    arrays = {
        "fortran": np.asfortranarray(X[:3]),
        "big_endian": np.arange(4, dtype=">i4"),
        "scalar": np.array(2.5),
        "empty": np.empty((3, 0)),
        "strings": np.array(["a", "städt"]),
    }
    np.savez(stream := io.BytesIO(), **arrays)
    loaded = read_arrays(stream.getvalue())
    for name, expected in arrays.items():
        np.testing.assert_array_equal(loaded[name], expected)
        assert loaded[name].shape == expected.shape
        assert loaded[name].flags.writeable
        assert loaded[name].dtype.isnative
    assert loaded["fortran"].flags.f_contiguous
