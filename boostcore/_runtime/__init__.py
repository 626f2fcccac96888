"""Threads, memory, collectives and CPU detection, independent of boosting."""
