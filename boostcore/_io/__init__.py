"""Serialization, import and export of models. Reading a file never executes code from it."""
