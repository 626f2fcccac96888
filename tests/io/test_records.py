import dataclasses
import inspect

import pytest

import boostcore
from boostcore._estimators import saving
from boostcore._io import container
from boostcore._io.values import pack, unpack
from boostcore._model import links


@pytest.mark.parametrize("name", saving.PICKLE_RECORDS)
def test_every_record_field_has_key(name):
    cls, attributes_by_key = saving.PICKLE_RECORDS[name]
    if dataclasses.is_dataclass(cls):
        fields = [field.name for field in dataclasses.fields(cls) if field.init]
    else:
        fields = cls._fields
    assert sorted(attributes_by_key.values()) == sorted(fields), (
        f"The record {name!r} in boostcore/_estimators/records.py or saving.py must have one key "
        f"for each field of {cls.__name__}, or a saved model loses that field."
    )


def test_every_link_has_record():
    link_classes = {
        cls
        for _, cls in inspect.getmembers(links, dataclasses.is_dataclass)
        if hasattr(cls, "transform_scores")
    }
    assert link_classes <= {record.constructor for record in saving.PICKLE_RECORDS.values()}


def test_loadable_classes_are_public_estimators():
    names = [name for name in boostcore.__all__ if hasattr(getattr(boostcore, name), "fit")]
    assert sorted(saving.LOADABLE_CLASS_NAMES) == sorted(names)


@pytest.mark.parametrize("class_name", ["_Native", "Pool", "load"])
def test_file_cannot_name_another_class(class_name, tmp_path):
    path = tmp_path / "model.boost"
    boostcore.BoostRegressor(n_estimators=1).fit([[0], [1]], [0, 1]).save(path)
    content_fields = unpack(
        container.read_container(container.MODEL_MAGIC, path.read_bytes(), ""), saving.RECORDS
    )
    content = pack(content_fields | {"class": class_name}, saving.RECORDS, repr)
    path.write_bytes(container.write_container(container.MODEL_MAGIC, content))
    with pytest.raises(ValueError, match=f"invalid content: KeyError: '{class_name}'"):
        boostcore.load(path)
