"""Run a graph in NumPy, as the device would."""
