"""Detection of the instruction sets that the CPU supports."""

from boostcore._runtime.primitives cimport detect_isa

ISAS = ("baseline", "avx2", "avx512")


def get_supported_isas():
    """Return the instruction sets that this build and the CPU support, the fastest last."""
    return ISAS[:detect_isa() + 1]
