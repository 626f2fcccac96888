"""Parse ISO 8601 strings into the seconds that a column of datetimes gives."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from boostcore._inputs.columns import Column, ColumnKind
from boostcore._inputs.patterns import MISSING_MARKERS

# Only a complete calendar date: "2011-12" may be a season, and "20240301" a code.
ISO_TIMESTAMP = re.compile(
    r"""\d{4}-\d\d-\d\d
    (?: [T ]\d\d:\d\d (?: :\d\d (?P<fraction>\.\d{1,9})? )?
        (?: Z | [-+]\d\d(?::?\d\d)? )?
    )?""",
    re.ASCII | re.VERBOSE,
)
NAIVE_EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = NAIVE_EPOCH.replace(tzinfo=UTC)
ONE_SECOND = timedelta(seconds=1)


def parse_timestamp(text: str) -> tuple[float, bool] | None:
    """Return the seconds since 1970 and whether `text` has a UTC offset; None if it is invalid."""
    if not (match := ISO_TIMESTAMP.fullmatch(text)):
        return None
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:  # a field is out of range, as in February 30
        return None
    has_offset = timestamp.tzinfo is not None
    seconds = (timestamp - (UTC_EPOCH if has_offset else NAIVE_EPOCH)) // ONE_SECOND
    # `datetime` drops nanoseconds. Adding the fraction last also rounds as `read_array` does.
    return seconds + float(match["fraction"] or 0), has_offset


def is_missing_marker(text: str) -> bool:
    return text.lower() in MISSING_MARKERS


def parse_timestamps(column: Column) -> Column | None:
    """Convert a stripped string column to datetimes, or return None unless it holds dates.

    Either all the timestamps have a UTC offset or none has.
    """
    seconds, offset_flags = [], set()
    for text in column.values:
        if parsed := parse_timestamp(text):
            seconds.append(parsed[0])
            offset_flags.add(parsed[1])
        elif is_missing_marker(text):
            seconds.append(np.nan)
        else:
            return None
    if len(offset_flags) != 1:
        return None
    kind: ColumnKind = "zoned datetime" if offset_flags.pop() else "datetime"
    return Column(kind, np.array(seconds), column.codes)
