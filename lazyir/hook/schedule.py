"""Which calls are recorded, and which recorded stretches are then checked.

A call can be checked only if it was pinned while it was traced, which is before anyone knows what graph it will end up
in. So every call extends a hash of the calls since the last execution, and recording starts at the first call that
takes that hash where it has not been. Python numbers are kept out of the hash, since a learning rate changes in every
step without changing the graph. A new number starts recording too, until that has shown it to leave the graph alone.
"""

from collections.abc import Hashable

from lazyir.hook.options import Options

_ALLOWANCE = 3000
"""A program is checked in full, repeats included, until it has cost as much as this many small calls."""
_BYTES_PER_CALL = 20_000
_MOST_CHAINS = 200_000
_MOST_NUMBERS = 32

Numbers = tuple[complex, ...]


class Schedule:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.step = 0
        self.stretch = 0
        """Counts the runs of calls between two executions."""
        self._chain = 0
        self._seen: dict[int, set[Numbers] | None] = {}
        """For each chain, the numbers that its last call has had; None if they do not reach the graph."""
        self._changed: list[int] = []
        self._spent = 0.0
        self._novel = False
        self.recording = self.due

    @property
    def in_range(self) -> bool:
        return self._options.steps is None or self.step in self._options.steps

    @property
    def due(self) -> bool:
        """Whether what was recorded is to be checked even if its graphs are known."""
        steps, every = self._options.steps, self._options.every
        if steps is not None:
            return self.step in steps and (self.step - steps.start) % (every or 1) == 0
        return self._novel or self._spent < _ALLOWANCE or (every is not None and self.step % every == 0)

    def admit(self, structure: Hashable, numbers: Numbers = ()) -> bool:
        """Note a call, and say whether to record it."""
        if self._options.steps is not None:
            return self.recording
        self._chain = chain = hash((self._chain, structure))
        if chain not in self._seen:
            self._seen[chain] = {numbers} if numbers else None
            self._novel = self.recording = True
        elif (known := self._seen[chain]) is not None and numbers not in known:
            if len(known) >= _MOST_NUMBERS:
                known.clear()
            known.add(numbers)
            self._changed.append(chain)
            self.recording = True
        return self.recording

    def cut(self) -> int:
        """The device ran a graph. Returns what identifies the calls that led to it."""
        chain, self._chain = self._chain, 0
        self.stretch += 1
        if len(self._seen) > _MOST_CHAINS:
            self._seen.clear()
        return chain

    def advance(self) -> None:
        """A step has ended."""
        self.step += 1
        self.recording = self.in_range and (self.recording or self.due)

    def spend(self, calls: int, size: int) -> None:
        self._spent += calls + size / _BYTES_PER_CALL

    def settled(self, new_graph: bool, ends_step: bool) -> None:
        """A loop often needs a step or two to reach its lasting graph, so the stretch after a new one is recorded."""
        if not new_graph:
            self._seen.update(dict.fromkeys(self._changed))
        self._changed.clear()
        self._novel = False
        self.recording = self._options.steps is None and (new_graph or self._spent < _ALLOWANCE)
        self.recording |= self.due and not ends_step
