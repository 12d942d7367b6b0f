"""Dumps of one small program, recorded with torch-xla 2.1.0 and 2.9.0 and with `torch._lazy` 2.9.0 on a CPU.

    def head(x, w):
        top, index = (x @ w).permute(1, 0).max(1)
        return top.repeat(2) + torch.arange(4, device=device), index[1:]

The `steps` files hold three steps of `exp`, on 2, 2 and 3 elements.
"""

from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"


def recorded(name):
    return (RECORDED / name).read_text(encoding="utf-8")


TEXT = recorded("head-2.1.txt")
LINES = TEXT.splitlines()
HLO = recorded("head-2.9.hlo")
EVERY_FORM = sorted(path.name for path in RECORDED.iterdir())


def joined(lines):
    return "".join(f"{line}\n" for line in lines)
