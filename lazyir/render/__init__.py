"""Graphs and findings as terminal text, JSON, SARIF, DOT, SVG and HTML."""
