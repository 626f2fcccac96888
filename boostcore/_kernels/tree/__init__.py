"""Kernels that quantize gradients, find splits, partition rows and sum leaves."""

from boostcore._runtime.isa import prepend_isa_path

prepend_isa_path(__path__)
