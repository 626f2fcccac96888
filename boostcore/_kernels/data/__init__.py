"""Kernels that read, bin, bundle and encode the columns of X."""

from boostcore._runtime.isa import prepend_isa_path

prepend_isa_path(__path__)
