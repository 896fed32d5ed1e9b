"""Holdfast against its peers, and against itself at scale. docs/benchmark.md gives the method."""
