"""Pair the nodes of two graphs by structure, in time that grows linearly with their size.

Expressions that occur once in each graph are paired first. Each pair then leads to its operands, stepping over the few
nodes that only one side has. Inputs and constants look alike, so they are paired last, by where they are read.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator

from lazyir.verify.outline import Outline

_Key = Callable[[Outline, int], Hashable]
_LOOKAHEAD = 24
"""How many nodes are searched for the other end of an insertion."""


def align(old: Outline, new: Outline) -> dict[int, int]:
    """For each node of `new` that has a counterpart, the index of that node in `old`."""
    if old.kinds == new.kinds and old.operands == new.operands:
        return {number: number for number in range(len(new.nodes))}
    return _Alignment(old, new).run()


def _surroundings(outline: Outline, number: int) -> Hashable:
    return outline.labels[number], *(outline.labels[operand] for operand in outline.operands[number])


def _with_leaves(outline: Outline, number: int) -> Hashable:
    """The node with its inputs and constants, whatever is computed for it."""
    operands = outline.operands[number]
    return outline.labels[number], *(0 if outline.kinds[operand] else outline.labels[operand] for operand in operands)


def _label(outline: Outline, number: int) -> Hashable:
    return outline.labels[number]


class _Alignment:
    def __init__(self, old: Outline, new: Outline) -> None:
        self.old, self.new = old, new
        self.old_of: dict[int, int] = {}
        self.taken: set[int] = set()
        self.mismatches: deque[tuple[int, int]] = deque()
        """Nodes of different kinds that two paired nodes read at the same place."""

    def run(self) -> dict[int, int]:
        old, new = self.old, self.new
        if old.skeleton == new.skeleton:
            self._follow(zip(old.roots, new.roots, strict=False))
        self._follow(self._unique(lambda outline, number: outline.skeletons[number]))
        self._follow(self._unique(lambda outline, number: outline.trees[number]))
        for key in (_surroundings, _with_leaves, _label, lambda outline, number: outline.kinds[number]):
            self._follow(self._in_order(key, old.roots, new.roots))
        self._bridge()
        self._follow(self._unique(_surroundings))
        self._follow(self._in_order(lambda outline, number: outline.trees[number], *self._computed()))
        self._follow(self._in_order(_surroundings, *self._computed()))
        self._follow(self._in_order(lambda outline, number: bool(outline.kinds[number]), old.roots, new.roots))
        self.mismatches.extend(self._in_order(lambda outline, number: (), old.roots, new.roots))
        self._bridge()
        self._pair_leaves()
        return self.old_of

    def _free(self, a: int, b: int) -> bool:
        return a not in self.taken and b not in self.old_of

    def _pair(self, a: int, b: int) -> None:
        self.old_of[b] = a
        self.taken.add(a)

    def _follow(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Pair computed nodes of the same kind, and then their operands for as long as those agree too."""
        old, new = self.old, self.new
        for pair in pairs:
            pending = [pair]
            while pending:
                a, b = pending.pop()
                if not (old.kinds[a] and new.kinds[b] and self._free(a, b)):
                    continue
                if old.kinds[a] == new.kinds[b]:
                    self._pair(a, b)
                    pending += zip(old.operands[a], new.operands[b], strict=False)
                else:
                    self.mismatches.append((a, b))

    def _bridge(self) -> None:
        """Get past each mismatch: one side has extra nodes there, or else one op took the place of another."""
        old, new = self.old, self.new
        while self.mismatches:
            a, b = self.mismatches.popleft()
            if not (old.kinds[a] and new.kinds[b] and self._free(a, b)):
                continue
            inserted = ((a, below) for below in _below(new, b) if below not in self.old_of)
            deleted = ((below, b) for below in _below(old, a) if below not in self.taken)
            resumes = [(x, y) for x, y in (*inserted, *deleted) if old.kinds[x] == new.kinds[y]]
            best = max(resumes, key=lambda pair: self._likeness(*pair), default=None)
            replaced = len(old.operands[a]) == len(new.operands[b]) and old.nodes[a].shape.matches(new.nodes[b].shape)
            if best and (not replaced or self._likeness(*best) > self._likeness(a, b)):
                self._follow([best])
            elif replaced:
                self._pair(a, b)
                self._follow(zip(old.operands[a], new.operands[b], strict=True))

    def _likeness(self, a: int, b: int) -> tuple[int, bool]:
        """How well the operands of two nodes agree, and then whether the nodes do."""
        old, new = self.old, self.new
        agreeing = [
            self.old_of.get(y) == x or (self._free(x, y) and old.kinds[x] == new.kinds[y])
            for x, y in zip(old.operands[a], new.operands[b], strict=False)
        ]
        return -agreeing.count(False), old.labels[a] == new.labels[b]

    def _computed(self) -> tuple[list[int], list[int]]:
        """The unpaired nodes of each side that have operands."""
        return (
            [a for a, kind in enumerate(self.old.kinds) if kind and a not in self.taken],
            [b for b, kind in enumerate(self.new.kinds) if kind and b not in self.old_of],
        )

    def _unique(self, key: _Key) -> Iterator[tuple[int, int]]:
        """The unpaired nodes that are alone on their side with their key, last first."""
        sides: list[dict[Hashable, int]] = [{}, {}]
        for side, outline, numbers in zip(sides, (self.old, self.new), self._computed(), strict=True):
            for number in reversed(numbers):
                value = key(outline, number)
                side[value] = -1 if value in side else number
        return ((sides[0][value], b) for value, b in sides[1].items() if b >= 0 and sides[0].get(value, -1) >= 0)

    def _in_order(self, key: _Key, olds: Iterable[int], news: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Each unpaired node of `news` with the next unpaired one of `olds` that has its key."""
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for a in olds:
            if a not in self.taken:
                waiting[key(self.old, a)].append(a)
        for b in news:
            queue = None if b in self.old_of else waiting.get(key(self.new, b))
            while queue and queue[0] in self.taken:
                queue.popleft()
            if queue:
                yield queue.popleft(), b

    def _pair_leaves(self) -> None:
        old, new = self.old, self.new
        places = [
            (x, y)
            for b, a in sorted(self.old_of.items())
            for x, y in zip(old.operands[a], new.operands[b], strict=False)
            if not old.kinds[x] and not new.kinds[y]
        ]
        for x, y in sorted(places, key=lambda pair: old.labels[pair[0]] != new.labels[pair[1]]):
            if self._free(x, y):
                self._pair(x, y)
        leaves = ([number for number, kind in enumerate(side.kinds) if not kind] for side in (old, new))
        for x, y in self._in_order(_label, *leaves):
            self._pair(x, y)
        for x, y in zip(old.roots, new.roots, strict=False):
            if self._free(x, y) and not old.kinds[x] and not new.kinds[y]:
                self._pair(x, y)


def _below(outline: Outline, number: int) -> list[int]:
    """The nearest nodes that `number` depends on."""
    found = list(outline.operands[number][:_LOOKAHEAD])
    for operand in found:
        found += outline.operands[operand][: _LOOKAHEAD - len(found)]
    return found
