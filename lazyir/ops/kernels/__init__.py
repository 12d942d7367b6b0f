"""NumPy versions of XLA's operations, shared by lazy and HLO ops."""
