"""The saved form of a fault, and shrinking it. Nothing here needs torch."""
