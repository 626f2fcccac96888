"""Read an .npz archive in memory that is bounded by the archive's size.

`np.load` allocates whatever a ZIP directory or an array header declares.
"""

import io
import math
import zipfile

import numpy as np

from boostcore._runtime.typing import Array

ARRAY_KINDS = "biufSU"


def read_arrays(content: bytes) -> dict[str, Array]:
    """Return the arrays of `content` by name, writable and in native byte order."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        for entry in entries:
            if entry.compress_type != zipfile.ZIP_STORED:
                raise ValueError(f"entry {entry.filename!r} is compressed; expected ZIP_STORED.")
        # Entries may overlap, so the bound applies to their total.
        total_bytes = sum(max(entry.file_size, entry.compress_size) for entry in entries)
        if total_bytes > len(content):
            raise ValueError(
                f"the entries declare {total_bytes} bytes, but the archive has {len(content)}."
            )
        return {
            entry.filename.removesuffix(".npy"): _parse_array(archive.read(entry), entry.filename)
            for entry in entries
        }


def _parse_array(data: bytes, name: str) -> Array:
    stream = io.BytesIO(data)
    if (version := np.lib.format.read_magic(stream)) != (1, 0):
        raise ValueError(f"entry {name!r} has .npy version {version}; expected (1, 0).")
    shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
        raise ValueError(f"entry {name!r} has dtype {dtype}; expected numbers or strings.")
    data_bytes = len(data) - stream.tell()
    # An array of shape (10**12, 0) has no data, but iterating over it would exhaust the memory.
    is_bounded = math.prod(filter(None, shape)) <= len(data)
    if not is_bounded or math.prod(shape) * dtype.itemsize != data_bytes:
        raise ValueError(
            f"entry {name!r} declares shape {shape} of {dtype}, but has {data_bytes} bytes of data."
        )
    values = np.frombuffer(data, dtype, offset=stream.tell())
    values = values.reshape(shape, order="F" if is_fortran_order else "C")
    return values.astype(dtype.newbyteorder("="))
