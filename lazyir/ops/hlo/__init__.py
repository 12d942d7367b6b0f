"""The opcodes of HLO, by family."""
