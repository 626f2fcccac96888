"""The file container: a header (magic bytes, version, length), the content and a checksum."""

import contextlib
import errno
import hashlib
import os
import shutil
import struct
import uuid
from pathlib import Path

VERSION = 2
MODEL_MAGIC, CHECKPOINT_MAGIC = b"\x89BOOSTM\n", b"\x89BOOSTC\n"
HEADER = struct.Struct("<8sIQ")  # magic bytes, format version, content length in bytes
DIGEST_BYTES = 32


def write_container(magic: bytes, content: bytes) -> bytes:
    """Return `content` with a header that starts with `magic`, and a SHA-256 checksum."""
    header = HEADER.pack(magic, VERSION, len(content))
    return header + content + _compute_digest(header, content)


def read_container(magic: bytes, data: bytes, name: str) -> bytes:
    """Validate the container `data` and return its content. Errors refer to it as `name`."""
    if not (data and magic.startswith(data[: len(magic)])):
        kind = "model file" if magic == MODEL_MAGIC else "checkpoint"
        raise ValueError(f"{name} is not a boostcore {kind}.")
    if len(data) < HEADER.size:
        raise ValueError(f"{name} is truncated: it has only {len(data)} bytes.")
    _, version, n_bytes = HEADER.unpack_from(data)
    if version > VERSION:
        raise ValueError(
            f"{name} has the format version {version}, but this boostcore reads up to {VERSION}. "
            "It is either corrupted or from a later release."
        )
    end = HEADER.size + n_bytes
    if len(data) != end + DIGEST_BYTES:
        raise ValueError(
            f"{name} is truncated or corrupted: it has {len(data)} bytes, not {end + DIGEST_BYTES}."
        )
    content = data[HEADER.size : end]
    if _compute_digest(data[: HEADER.size], content) != data[end:]:
        raise ValueError(f"{name} is corrupted: its checksum does not match.")
    return content


def _compute_digest(header: bytes, content: bytes) -> bytes:
    digest = hashlib.sha256(header)
    digest.update(content)
    return digest.digest()


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write `data` to `path`. An interruption leaves either the old file or the new file."""
    destination = Path(path)
    if destination.exists() and not destination.is_file():
        destination.write_bytes(data)  # a pipe or a device must not be replaced
        return
    resolved_path = Path(os.path.realpath(path))
    temporary_path = resolved_path.with_name(f".boostcore-{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if resolved_path.exists():
                if not os.access(resolved_path, os.W_OK):  # a rename ignores the file's mode
                    raise OSError(errno.EACCES, os.strerror(errno.EACCES))
                shutil.copymode(resolved_path, temporary_path)  # before any private data is written
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(resolved_path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()
