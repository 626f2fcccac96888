# Only other kernels call this module.
