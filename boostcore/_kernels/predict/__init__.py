"""Kernels that evaluate trees."""

from boostcore._runtime.isa import prepend_isa_path

prepend_isa_path(__path__)
