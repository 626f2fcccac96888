"""Hashes of table rows, and random numbers that are a function of an integer id."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from boostcore._kernels.data.bin_mapper cimport ColumnView, RawColumn
from boostcore._kernels.types cimport BLOCK_ROWS
from boostcore._runtime.random cimport derive_key, draw_uniform
from boostcore._runtime.thread_pool cimport poll_interrupt

HASH_MASK = 0x3FFFFFFFFFFFFFFF


cdef inline uint64_t hash_value(uint64_t column_key, double value) noexcept nogil:
    """Zero hashes to 0, so that a sparse table and its dense form have the same row hashes."""
    cdef uint64_t bits
    value = value if value == value else NAN
    memcpy(&bits, &value, sizeof(bits))
    return derive_key(column_key, bits) if value != 0 else 0


def hash_rows(ColumnView table, only_column=None):
    """Return a non-negative 62-bit hash of each row. Missing values are equal to each other.

    It is the sum, under `HASH_MASK`, of the hashes that `only_column` gives for each column.
    """
    hash_array = np.zeros(table.n_rows, np.uint64)
    cdef uint64_t[::1] hashes = hash_array
    cdef double values[BLOCK_ROWS]
    cdef const RawColumn* raw
    cdef Py_ssize_t column, start, count, i, row
    cdef uint64_t column_key
    cdef double next_poll_time = 0
    cdef Py_ssize_t first = only_column or 0
    cdef Py_ssize_t stop = table.n_columns if only_column is None else first + 1
    with nogil:
        for column in range(first, stop):
            raw, column_key, start = &table.columns[column], derive_key(0, column), 0
            while start < raw.n_nonzeros:
                poll_interrupt(&next_poll_time)
                count = min(<Py_ssize_t>BLOCK_ROWS, raw.n_nonzeros - start)
                table.read(column, start, count, values)
                for i in range(count):
                    row = raw.nonzero_rows[start + i] if raw.is_sparse else start + i
                    hashes[row] += hash_value(column_key, values[i])
                start += count
    return hash_array.view(np.int64) & HASH_MASK


def draw_uniforms_by_id(uint64_t key, const int64_t[::1] ids):
    """Return a number in [0, 1) for each id. Equal ids get equal numbers."""
    cdef double[::1] draws = np.empty(ids.shape[0])
    cdef Py_ssize_t i
    for i in range(ids.shape[0]):
        draws[i] = draw_uniform(key, ids[i])
    return draws.base
