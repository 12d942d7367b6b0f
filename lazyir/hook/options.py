"""What a user can choose about watching."""

from collections.abc import Collection
from dataclasses import dataclass

from lazyir.errors import InputError


@dataclass(frozen=True)
class Options:
    """Steps are counted from 0, and each sync of all live tensors ends one."""

    steps: range | None = None
    """Check all of these steps and leave the others alone."""
    every: int | None = None
    """Check each step whose number is a multiple of this, besides those that are checked anyway."""
    memory: int | None = None
    """The most bytes that checking a step may take; by default, half of what is free."""
    ignore: Collection[str] = ()

    def __post_init__(self) -> None:
        from lazyir.verify.check import rule_named

        if self.steps is not None and not (isinstance(self.steps, range) and self.steps.step > 0):
            raise InputError(f"steps must be an ascending range, such as range(100, 103), not {self.steps!r}")
        for name, value in (("every", self.every), ("memory", self.memory)):
            if value is not None and not (isinstance(value, int) and value > 0):
                raise InputError(f"{name} must be a positive integer, not {value!r}")
        names = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        object.__setattr__(self, "ignore", tuple(rule_named(name).name for name in names))
