"""The fast path that encodes small batches without building columns.

`boostcore._inputs` defines the input rules, and this module handles only their simple cases. For
any other value the reader returns None, and the caller uses the general path, which also raises the
errors.
"""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
from narwhals.dependencies import get_pandas

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_GetItemWithError
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport INT64_MIN, int64_t
from libc.string cimport memcpy

from boostcore._runtime.arena cimport Arena
from boostcore._runtime.primitives cimport get_data_pointer

cdef enum FieldKind:
    NUMBER
    TEXT
    DATETIME
    ZONED_DATETIME
    TIMEDELTA
    EXPOSURE
    UNUSED  # required, but not read
    IGNORED  # optional, and not read

cdef enum Status:
    UNSUPPORTED = 0
    ENCODED = 1  # a true `bint`
    KNOWN_CATEGORY = 2
    UNSEEN_CATEGORY = 3

cdef struct Field:
    FieldKind kind
    bint has_categories

cdef dict KINDS = {
    "number": NUMBER, "text": TEXT, "datetime": DATETIME, "zoned datetime": ZONED_DATETIME,
    "timedelta": TIMEDELTA, "exposure": EXPOSURE, "missing": UNUSED, "ignored": IGNORED,
}
cdef frozenset NUMPY_NUMBERS = frozenset([np.dtype(code).type for code in "?bhilqBHILQefd"])
cdef dict TICKS_PER_SECOND = {
    np.dtype(f"{kind}8[{unit}]"): 1000**power
    for kind in "Mm" for power, unit in enumerate(["s", "ms", "us", "ns"])
}
cdef object EPOCH = datetime(1970, 1, 1), EPOCH_DAY = EPOCH.date()
cdef double MAX_EXACT_INTEGER = 2.0**53


cdef inline double to_seconds(duration) except? -1:
    """Convert a timedelta to seconds, adding the fraction last to round as the array path does."""
    cdef int64_t days = duration.days, seconds = duration.seconds
    cdef int64_t microseconds = duration.microseconds
    return (86400 * days + seconds) + microseconds / 1e6


cdef bint read_ticks(time, double* seconds) except -1:
    """Convert a NumPy datetime or timedelta to `seconds`, and return whether it is supported."""
    ticks_per_second = TICKS_PER_SECOND.get(time.dtype)
    if ticks_per_second is None:
        return False
    ticks = int(time.view(np.int64))
    whole_seconds, remainder = divmod(ticks, ticks_per_second)
    seconds[0] = <double>whole_seconds + <double>remainder / <double>ticks_per_second
    return ticks > INT64_MIN + 10**9  # excludes NaT, and values so near it that NumPy overflows


cdef bint read_time(value, FieldKind kind, double* seconds) except -1:
    cls = type(value)
    if cls is datetime:
        if kind != (DATETIME if value.tzinfo is None else ZONED_DATETIME):
            return False
        if kind == DATETIME:
            seconds[0] = to_seconds(value - EPOCH)
            return True
        utc_offset = value.utcoffset()
        if utc_offset is None or not 1 < value.year < 9999:
            return False
        seconds[0] = to_seconds(value.replace(tzinfo=None) - EPOCH - utc_offset)
        return True
    if cls is date and kind == DATETIME:
        seconds[0] = to_seconds(value - EPOCH_DAY)
        return True
    if cls is timedelta and kind == TIMEDELTA:
        seconds[0] = to_seconds(value)
        return fabs(seconds[0]) < 9e12  # NumPy holds it in microseconds
    if cls is np.datetime64 or cls is np.timedelta64:
        is_right_kind = kind == (DATETIME if cls is np.datetime64 else TIMEDELTA)
        return is_right_kind and read_ticks(value, seconds)
    pd = get_pandas()
    if pd is not None and cls is pd.Timestamp:
        is_right_kind = kind == (DATETIME if value.tzinfo is None else ZONED_DATETIME)
    else:
        is_right_kind = pd is not None and cls is pd.Timedelta and kind == TIMEDELTA
    return is_right_kind and read_ticks(value.to_numpy(), seconds)


cdef inline bint read_number(value, double* number) except -1:
    cdef int overflows = 0
    cls = type(value)
    if cls is float:
        number[0] = value
    elif cls is int or cls is bool:
        number[0] = PyLong_AsLongLongAndOverflow(value, &overflows)
    elif cls in NUMPY_NUMBERS or (cls is Decimal and value.is_finite()):
        number[0] = float(value)
    else:
        return False
    return not overflows


cdef bint is_null(value) except -1:
    if value is None:
        return True
    pd = get_pandas()
    return pd is not None and (value is pd.NA or value is pd.NaT)


cdef inline Py_ssize_t count_unseen(Py_ssize_t count, int status) noexcept:
    """Update a column's `count` of unseen categories, which is -1 once it has had a known one."""
    return -1 if count < 0 or status == KNOWN_CATEGORY else count + (status == UNSEEN_CATEGORY)


@cython.final
cdef class RowReader:
    """A thread-safe encoder of rows to float64 of shape (n_rows, n_features).

    Each read method returns None for unsupported input. An exposure column keeps its position and
    value. `encode_unknown(feature, value)` returns the code of a category that is not in
    `category_indexes`, or None. `missing` is a marker that is read as NaN. `parse_timestamp(text)`
    returns the seconds and whether they have a time zone, or None. A batch in which a column has
    `min_unseen_rows` unseen categories and no known one is unsupported, so that the general path
    warns about it.
    """

    cdef Arena arena
    cdef Field* fields
    cdef Py_ssize_t n_features
    cdef tuple names
    cdef list category_indexes, default_positions
    cdef object encode_unknown, parse_timestamp
    cdef Py_ssize_t min_unseen_rows
    cdef double missing

    def __cinit__(
        self, names, kinds, list category_indexes, encode_unknown, missing, parse_timestamp=None,
        Py_ssize_t min_unseen_rows=PY_SSIZE_T_MAX,
    ):
        self.parse_timestamp, self.min_unseen_rows = parse_timestamp, min_unseen_rows
        self.names, self.category_indexes = names, category_indexes
        self.encode_unknown = encode_unknown
        self.missing = NAN if missing is None else missing
        self.arena, self.n_features = Arena(), len(kinds)
        self.default_positions = list(range(self.n_features))
        self.fields = <Field*>self.arena.allocate(self.n_features, sizeof(Field))
        for feature, kind in enumerate(kinds):
            self.fields[feature] = Field(KINDS[kind], category_indexes[feature] is not None)

    def read_dicts(self, list rows not None):
        cdef double[:, ::1] codes = np.empty((len(rows), self.n_features))
        cdef Py_ssize_t i, feature, unseen_count
        cdef PyObject* item_ref
        cdef int status
        if self.names is None:
            return None
        for feature in range(self.n_features):
            name, unseen_count = self.names[feature], 0
            for i in range(codes.shape[0]):
                row = rows[i]
                if type(row) is not dict:
                    return None
                item_ref = PyDict_GetItemWithError(row, name)
                if not item_ref and self.fields[feature].kind != IGNORED:
                    return None
                status = self.encode(
                    <object>item_ref if item_ref else None, feature, &codes[i, feature]
                )
                if status == UNSUPPORTED:
                    return None
                unseen_count = count_unseen(unseen_count, status)
            if unseen_count >= self.min_unseen_rows:
                return None
        return codes.base

    def read_lists(self, list rows not None, names=None):
        """Encode `rows` of lists or tuples, with optional column `names`."""
        cdef double[:, ::1] codes = np.empty((len(rows), self.n_features))
        cdef Py_ssize_t i, feature, width = self.n_features if names is None else len(names)
        cdef Py_ssize_t unseen_count
        cdef int status
        cdef list positions = self.locate_features(names, width)
        if positions is None:
            return None
        for row in rows:
            if (type(row) is not list and type(row) is not tuple) or len(row) != width:
                return None
        for feature in range(self.n_features):
            position, unseen_count = positions[feature], 0
            for i in range(codes.shape[0]):
                value = None if position is None else rows[i][position]
                status = self.encode(value, feature, &codes[i, feature])
                if status == UNSUPPORTED:
                    return None
                unseen_count = count_unseen(unseen_count, status)
            if unseen_count >= self.min_unseen_rows:
                return None
        return codes.base

    def read_floats(self, array, names=None):
        """Encode a 2-D array of native float32 or float64, with optional column `names`."""
        cdef Py_buffer view
        cdef double[:, ::1] codes = np.empty((len(array), self.n_features))
        PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
        try:
            positions = self.locate_features(names, view.shape[1])
            is_read = positions is not None and self.encode_floats(
                &view, positions, <double*>get_data_pointer(codes)
            )
        finally:
            PyBuffer_Release(&view)
        return codes.base if is_read else None

    cdef list locate_features(self, names, Py_ssize_t width):
        """Return each feature's column position, or None if the columns do not match.

        The position of an ignored feature that is missing is None.
        """
        cdef Py_ssize_t feature
        if names is not None:
            positions_by_name = dict(zip(names, range(width)))
            if len(positions_by_name) != width:
                return None
        if names is None or self.names is None:
            return self.default_positions if width == self.n_features else None
        cdef list positions = [positions_by_name.get(name) for name in self.names]
        for feature in range(self.n_features):
            if positions[feature] is None and self.fields[feature].kind != IGNORED:
                return None
        return positions

    cdef bint encode_floats(self, const Py_buffer* view, list positions, double* codes) except -1:
        cdef Py_ssize_t i, feature, position, unseen_count
        cdef const char* item
        cdef float float32_value
        cdef double number
        cdef int status
        for feature in range(self.n_features):
            position = positions[feature] or 0  # an ignored feature can read any column
            unseen_count = 0
            for i in range(view.shape[0]):
                item = <const char*>view.buf + i * view.strides[0] + position * view.strides[1]
                if view.itemsize == sizeof(float):
                    memcpy(&float32_value, item, sizeof(float))
                    number = float32_value
                else:
                    memcpy(&number, item, sizeof(double))
                status = self.encode_number(number, feature, codes + i * self.n_features + feature)
                if status == UNSUPPORTED:
                    return False
                unseen_count = count_unseen(unseen_count, status)
            if unseen_count >= self.min_unseen_rows:
                return False
        return True

    cdef int encode(self, value, Py_ssize_t feature, double* code) except -1:
        """Return a `Status`, as do the methods that it calls."""
        cdef FieldKind kind = self.fields[feature].kind
        cdef double number = NAN
        code[0] = NAN
        if kind == UNUSED or kind == IGNORED:
            return True
        if kind == TEXT and (type(value) is str or type(value) is np.str_):
            return self.encode_category(value, feature, code)
        if read_number(value, &number) or is_null(value):
            return self.encode_number(number, feature, code)
        if (kind == DATETIME or kind == ZONED_DATETIME) and type(value) is str:
            parsed = self.parse_timestamp(value)
            if parsed is None or parsed[1] != (kind == ZONED_DATETIME):
                return UNSUPPORTED
            number = parsed[0]
        elif not read_time(value, kind, &number):
            return UNSUPPORTED
        return self.store_number(number, feature, code)

    cdef inline int encode_number(self, double number, Py_ssize_t feature, double* code) except -1:
        cdef FieldKind kind = self.fields[feature].kind
        if kind == NUMBER:
            return self.store_number(number, feature, code)
        if kind == EXPOSURE:
            code[0] = number
            return 0 < number < INFINITY
        code[0] = NAN
        return number != number or kind == UNUSED or kind == IGNORED

    cdef inline int store_number(self, double number, Py_ssize_t feature, double* code) except -1:
        """Encode a `number` that has already been converted to the feature's kind."""
        if number == number and self.fields[feature].has_categories:
            # A larger value may be the rounded form of a different integer.
            if fabs(number) >= MAX_EXACT_INTEGER:
                return UNSUPPORTED
            return self.encode_category(number, feature, code)
        code[0] = NAN if number == self.missing else number
        # Whether a value near `missing` matches it depends on its dtype and the model's library.
        return number == self.missing or not (
            <float>number == <float>self.missing or fabs(number - self.missing) < 1e-30
        )

    cdef int encode_category(self, value, Py_ssize_t feature, double* code) except -1:
        category_code = (<dict>self.category_indexes[feature]).get(value)
        if category_code is not None:
            code[0] = category_code
            return KNOWN_CATEGORY
        category_code = self.encode_unknown(feature, value)
        if category_code is None:
            return UNSUPPORTED
        code[0] = category_code
        return UNSEEN_CATEGORY
