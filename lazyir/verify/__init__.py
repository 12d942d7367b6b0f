"""Graphs to findings, with no input values."""
