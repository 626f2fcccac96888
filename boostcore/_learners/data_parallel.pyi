# Only Cython modules use this module.
