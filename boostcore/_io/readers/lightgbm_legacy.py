"""Upgrade the text models of LightGBM 1 to 2.2 to the current format.

These files do not state their release, so each function detects its case from specific lines.
"""

import re
from collections.abc import Mapping

import numpy as np

from boostcore._io.readers.imported import UnsupportedError
from boostcore._model import links
from boostcore._runtime.typing import Floats

IMPORTANCES_HEADING = "\nfeature importances:"
# An importance, a parameter, or the heading of a section.
FOOTER_LINE = re.compile(r"\S+=\S+|\[\w+: .*\]|feature (importances|information):|parameters:")
OBJECTIVE_ALIASES = {"xentropy": "cross_entropy", "xentlambda": "cross_entropy_lambda"}


def upgrade_header(header: Mapping[str, str], footer: str) -> dict[str, str]:
    """Return `header` with the keys that releases before 2.0.12 omit or store elsewhere."""
    if "version" in header:
        upgraded = dict(header)
    elif "feature_infos" not in header and "\nfeature information:" not in footer:
        # These builds doubled the sigmoid's factor.
        raise UnsupportedError("it has no feature ranges, so it predates LightGBM's release 1.")
    else:
        upgraded = {
            "version": "v2",
            "num_tree_per_iteration": header["num_class"],
            "feature_infos": " ".join("none" for _ in header["feature_names"].split(" ")),
            **header,
        }
    name, *options = header.get("objective", "custom").split(" ")
    if "sigmoid" in header and name in ("binary", "multiclassova"):
        options.append(f"sigmoid:{header['sigmoid']}")
    return upgraded | {"objective": " ".join([OBJECTIVE_ALIASES.get(name, name), *options])}


def upgrade_constant_tree(block: str) -> str:
    """Replace a constant tree, which 2.0 stores as a split of gain -1, by a single leaf."""
    if "\nnum_leaves=2\n" not in block or "\nsplit_gain=-1\n" not in block:
        return block
    match = re.search(r"\nleaf_value=(\S+) \1\n", block)
    return block if match is None else f"\nnum_leaves=1\nnum_cat=0\nleaf_value={match[1]}\n"


def has_transformed_leaves(
    header: Mapping[str, str], text: str, link: links.Link, leaf_values: Floats
) -> bool:
    """Return whether `leaf_values` are predictions, so that LightGBM did not apply `link`.

    That holds for Poisson regression up to 2.0.6, and for random forests up to 2.2.2.
    """
    if header["version"] != "v2" or link == links.Identity():
        return False
    if "average_output" not in header:
        return header["objective"] == "poisson" and "\nleaf_parent=" in text
    if "\nend of trees\n" not in text:
        return True
    # Releases 2.2.0 to 2.2.3 write the same lines, so only the range of the values differs.
    if (leaf_values < 0).any():
        return False
    if isinstance(link, links.Sigmoid | links.ScaledSigmoid | links.Softmax):
        return bool(np.all(leaf_values <= 1))
    raise UnsupportedError(
        f"it is a random forest of LightGBM 2.2 with objective={header['objective']!r}, whose "
        "predictions depend on the patch release. If it is from 2.2.3, load and save it with a "
        "current LightGBM."
    )
