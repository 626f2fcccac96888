"""Compiled loops, one stage of training or prediction each. They trust their inputs."""
