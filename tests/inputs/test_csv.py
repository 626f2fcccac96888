"""A malformed CSV gives the same result as the clean file, or an error that names the column."""

import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from boostcore import BoostClassifier, BoostRegressor

READERS = {
    "pandas": pd.read_csv,
    "polars": lambda file: pl.read_csv(file, infer_schema_length=None),
}


@pytest.fixture(params=READERS)
def read(request):
    return lambda content: READERS[request.param](io.BytesIO(content))


@pytest.fixture(params=[40, 600])
def cells_by_column(request):
    """Return the string in each cell, by column name."""
    rng, n = np.random.default_rng(0), request.param

    def with_missing_values(values):
        return ["" if row % 7 == 3 else str(value) for row, value in enumerate(values)]

    return {
        "price": with_missing_values(rng.integers(1000, 10**7, n) + 0.25),
        "rating": with_missing_values(rng.integers(2, 11, n) / 2),
        "count": with_missing_values(rng.integers(9, size=n)),
        "colour": with_missing_values(rng.choice(["red", "green", "blue"], n)),
        "member": with_missing_values(rng.random(n) < 0.5),
        "code": [str(code) for code in rng.integers(300, size=n)],
    }


def encode_csv(cells_by_column, separator=",", end="\n", encoding="utf-8"):
    rows = [list(cells_by_column), *zip(*cells_by_column.values(), strict=True)]
    quoted = [[f'"{cell}"' if separator in cell else cell for cell in row] for row in rows]
    return "".join(separator.join(row) + end for row in quoted).encode(encoding)


def reformat_column(cells_by_column, name, format_value, marker=""):
    return cells_by_column | {
        name: [format_value(cell) if cell else marker for cell in cells_by_column[name]]
    }


def fit_predict(train, test=None):
    y = np.random.default_rng(1).normal(size=len(train))
    model = BoostRegressor(n_estimators=20, min_samples_leaf=2, category_encoding="sets").fit(
        train, y
    )
    return model.predict(train if test is None else test)


def assert_same_result_or_column_error(read, cells_by_column, content, name):
    """Check the malformed `content` as training data, as prediction data, and as both."""
    clean, malformed = read(encode_csv(cells_by_column)), read(content)
    expected = fit_predict(clean)
    for train, test in (malformed, malformed), (clean, malformed), (malformed, clean):
        try:
            outcome = fit_predict(train, test).tolist()
        except (TypeError, ValueError) as error:
            outcome = str(error)
        assert outcome == expected.tolist() or re.search(f"'{name}'", str(outcome))


@pytest.mark.parametrize("options", [{"encoding": "utf-8-sig"}, {"end": "\r\n"}, {"end": ",\n"}])
def test_bom_line_endings_and_trailing_column_are_ignored(read, cells_by_column, options):
    malformed = read(encode_csv(cells_by_column, **options))
    clean = read(encode_csv(cells_by_column))
    assert_array_equal(fit_predict(malformed), fit_predict(clean))
    assert_array_equal(fit_predict(clean, malformed), fit_predict(clean))


@pytest.mark.parametrize("name", ["price", "rating"])
@pytest.mark.parametrize(
    "format_value",
    [
        lambda x: f"{x}".replace(".", ","),
        lambda x: f"{x:,}",
        lambda x: f"{x:,}".translate(str.maketrans(",.", ".,")),
        lambda x: f"{x:,}".translate(str.maketrans(",.", "\u202f,")),
        lambda x: f"{x:,}".replace(",", "'"),
        *(
            template.format
            for template in ["${:,}", "-$ {}", "{} €", "CHF {}", "({:,})", "{}%", "{} %"]
        ),
        "{:<12}".format,
        "{:>12}".format,
    ],
)
def test_formatted_numbers(read, cells_by_column, name, format_value):
    content = encode_csv(
        reformat_column(cells_by_column, name, lambda cell: format_value(float(cell)))
    )
    assert_same_result_or_column_error(read, cells_by_column, content, name)


@pytest.mark.parametrize("name", ["price", "count"])
@pytest.mark.parametrize("marker", ["NA", "?", "-", " ", "n/a", "NULL", "#DIV/0!", "unknown"])
def test_placeholders_among_numbers(read, cells_by_column, name, marker):
    assert_same_result_or_column_error(
        read, cells_by_column, encode_csv(reformat_column(cells_by_column, name, str, marker)), name
    )


@pytest.mark.parametrize("marker", ["NA", "?", " ", "NULL"])
def test_placeholders_among_text_at_predict_are_missing(read, cells_by_column, marker):
    clean = read(encode_csv(cells_by_column))
    malformed = read(encode_csv(reformat_column(cells_by_column, "colour", str, marker)))
    assert_array_equal(fit_predict(clean, malformed), fit_predict(clean))


@pytest.mark.parametrize("name", ["colour", "count", "code"])
def test_padding(read, cells_by_column, name):
    cells = [cell.center(row % 9) for row, cell in enumerate(cells_by_column[name])]
    assert_same_result_or_column_error(
        read, cells_by_column, encode_csv(cells_by_column | {name: cells}), name
    )


@pytest.mark.parametrize("tokens", [("FALSE", "TRUE"), ("false", "true"), ("no", "yes")])
def test_booleans_with_missing_values(read, cells_by_column, tokens):
    frame = read(
        encode_csv(reformat_column(cells_by_column, "member", lambda cell: tokens[cell == "True"]))
    )
    y = [["False", "True", ""].index(cell) for cell in cells_by_column["member"]]
    model = BoostClassifier(n_estimators=20, min_samples_leaf=2).fit(frame, y)
    assert model.predict(frame).tolist() == y


def test_leading_zeros(read, cells_by_column):
    assert_same_result_or_column_error(
        read,
        cells_by_column,
        encode_csv(reformat_column(cells_by_column, "code", "{:0>5}".format)),
        "code",
    )


@pytest.mark.parametrize(
    "template",
    [
        *("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%y", "%d%b%Y"),
        *("%b %d, %Y", "%A, %d %B %Y", "%Y-%m", "%b-%y", "%Y-%m-%d %I:%M %p", "%I:%M %p"),
    ],
)
def test_unparsed_dates_raise(read, template):
    days = pd.date_range("2001-01-01", periods=200, freq="20003min").strftime(template)
    with pytest.raises(ValueError, match=r"'day'.*look like dates"):
        fit_predict(read(encode_csv({"day": days})))


def test_saved_index_column_raises(read, cells_by_column):
    indexed = {"": list(map(str, range(len(cells_by_column["code"]))))} | cells_by_column
    with pytest.raises(ValueError, match=r"Column '(Unnamed: 0)?' .*row numbers"):
        fit_predict(read(encode_csv(indexed)))
    assert_same_result_or_column_error(read, cells_by_column, encode_csv(indexed), "(Unnamed: 0)?")


@pytest.mark.parametrize("separator", ";\t|")
def test_wrong_separator_raises(read, cells_by_column, separator):
    with pytest.raises(ValueError, match=r"'price.*code'.*that separator"):
        fit_predict(read(encode_csv(cells_by_column, separator)))


def test_spaces_in_header(read, cells_by_column):
    padded = {name.replace("count", " count "): cells for name, cells in cells_by_column.items()}
    assert_same_result_or_column_error(read, cells_by_column, encode_csv(padded), "count")


def test_files_that_infer_different_types(read, cells_by_column):
    train = read(encode_csv(cells_by_column))
    full = [row for row, cell in enumerate(cells_by_column["count"]) if cell]
    for rows in full, [3, 10]:  # no missing values; only missing values
        test = read(
            encode_csv(
                {name: [cells[row] for row in rows] for name, cells in cells_by_column.items()}
            )
        )
        assert_array_equal(fit_predict(train, test), fit_predict(train)[rows])
    lettered = cells_by_column | {"code": ["A1", *cells_by_column["code"][1:]]}
    with pytest.raises(TypeError, match="'code'"):
        fit_predict(
            read(encode_csv(lettered)),
            read(encode_csv(cells_by_column | {"code": ["1234", *cells_by_column["code"][1:]]})),
        )


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["no", "yes", "yes "], "both 'yes' and 'yes '"), (["0", "1", "?"], r"'\?' among numbers")],
)
def test_unparsed_label_raises(read, labels, message):
    frame = read(encode_csv({"x": ["1", "2", "3"], "y": labels}))
    with pytest.raises(ValueError, match=f"y has {message}"):
        BoostClassifier(n_estimators=1).fit(frame[["x"]], frame["y"])


@pytest.mark.parametrize(
    "template",
    ["{:05}", "{}", "10.0.{}.1", "192.168.100.1{:02}", "{}-24", "may{}", "v1.{}", "{} m"],
)
def test_codes_that_only_resemble_numbers_stay_categories(template):
    texts = [template.format(i) for i in range(10 if template == "may{}" else 100)] * 3
    assert len(set(fit_predict(pd.DataFrame({"code": texts})))) > 1
