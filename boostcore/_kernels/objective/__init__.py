"""Kernels that compute gradients, sample rows and renew leaf values."""

from boostcore._runtime.isa import prepend_isa_path

prepend_isa_path(__path__)
