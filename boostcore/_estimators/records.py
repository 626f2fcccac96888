"""The records of a model file, with the attribute that each key is read into.

The keys are the file format, so they stay when a class or an attribute is renamed. A key that a
later format version adds needs a default in its class, which files of earlier versions then get.
"""

from boostcore._boosting.evaluation import Summary
from boostcore._data.feature_pairs import FeaturePair
from boostcore._estimators.data import TargetSpec
from boostcore._features.target_encoding import KeyComponent, TargetEncoding
from boostcore._inputs import MetadataColumn, Schema
from boostcore._inputs.imported import ImportedInputSpec
from boostcore._inputs.input_spec import InputSpec
from boostcore._io.values import Record, define_record
from boostcore._model import links
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.intervals import ConformalModel

LINK_RECORDS = {
    "identity": define_record(links.Identity),
    "exp": define_record(links.Exp),
    "sigmoid": define_record(links.Sigmoid),
    "softmax": define_record(links.Softmax),
    "tempered": Record(links.ScaledSoftmax, {"sharpness": "inverse_temperature"}),
    "median": define_record(links.Median, "weights"),
    "uncrossed": define_record(links.SortedQuantiles, levels="quantiles"),
    "tempered_sigmoid": Record(links.ScaledSigmoid, {"sharpness": "inverse_temperature"}),
    "softplus": define_record(links.Softplus),
    "expm1": define_record(links.Expm1),
    "signed_square": define_record(links.SignedSquare),
    "step": define_record(links.Step, is_of_two="is_binary"),
}
MODEL_RECORDS = LINK_RECORDS | {
    "layout": Record(
        InputSpec,
        {
            key: key
            for key in ("schema", "exposure", "qid", "missing", "offset_name", "offset_width")
        }
        | {"dialect": "imported_spec"},
    ),
    "schema": define_record(
        Schema, "names kinds ordinal_columns normalizes_unicode", levels="categories"
    ),
    "dialect": define_record(
        ImportedInputSpec,
        "library codes categories fingerprints",
        owners="category_columns",
        start="init_score",
    ),
    "side_column": define_record(MetadataColumn, "parameter position name"),
    "target": define_record(TargetSpec, "classes n_columns is_ranked mark_type"),
    "model": define_record(
        TreeEnsemble,
        "baseline tree_starts leaf column threshold missing_left rare_left gain value weight pairs",
        n_levels="category_counts",
        directions="monotone_constraints",
        level_starts="category_starts",
        levels="categories",
        n_members="n_boosters",
        statistics="target_encodings",
    ),
    "pair": define_record(FeaturePair, "first operator factor second fills"),
    "statistic": define_record(TargetEncoding, "keys bins", parts="components"),
    "part": define_record(KeyComponent, "column", cut="bin_edges"),
    "spread": define_record(ConformalModel, "model errors bounds", ranks="cumulative_weights"),
    "summary": define_record(Summary, "values deciding_value"),
}
