"""The log of a program's torch calls and gradients, and which of them are recorded."""
