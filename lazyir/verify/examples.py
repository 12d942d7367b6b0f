"""Spell out the frame of a rule's example, so that the rule need give only the node lines."""


def graph(*lines: str) -> str:
    """Lazy IR whose last line is the result."""
    return "IR {\n" + "\n".join(f"  {line}" for line in lines) + ", ROOT=0\n}"


def saved(digest: str, *lines: str) -> str:
    """One execution, as `XLA_SAVE_TENSORS_FILE` holds it."""
    heading = "[ScheduleSyncTensorsGraph]\nTensorsGraphInfo:\n  <module> (train.py:9)"
    return f"{heading}\n\n## BEGIN_GRAPH\n{graph(*lines)}\n\nGraph Hash: {digest}\n\n## END_GRAPH\n\n"
