"""Compare calls in a second thread while the interpreter goes on. NumPy and PyTorch let go of the GIL as they work."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from threadpoolctl import ThreadpoolController

_WORTH_SENDING = 1 << 18
"""Work is handed over in bundles of this many elements, since waking a thread costs more than a small call."""
_LEAD = 1 << 24
"""The interpreter waits once it is this many elements ahead."""
_BLAS = ThreadpoolController().select(user_api="blas")


class Pipeline:
    """Does `work` once for each `add`, in order."""

    def __init__(self, work: Callable[[], None], lead: int, pool: Executor) -> None:
        self._work, self._lead, self._pool = work, lead, pool
        self._sent: deque[tuple[Future[None], int]] = deque()
        self._count = self._size = self._ahead = 0

    def weigh(self, size: int) -> None:
        """So many more elements stay alive until the work of the next `add` is done."""
        self._size += size

    def add(self) -> None:
        """Waits while more than `lead` elements wait for work that was handed over, and raises what that raised."""
        self._count += 1
        if self._size >= _WORTH_SENDING:
            self._send()
            while self._sent and (self._ahead > self._lead or self._sent[0][0].done()):
                self._collect()

    def finish(self) -> None:
        self._send()
        while self._sent:
            self._collect()

    def _send(self) -> None:
        self._sent.append((self._pool.submit(self._repeat, self._count), self._size))
        self._ahead += self._size
        self._count = self._size = 0

    def _collect(self) -> None:
        future, size = self._sent.popleft()
        future.result()
        self._ahead -= size

    def _repeat(self, count: int) -> None:
        with np.errstate(all="ignore"):
            for _ in range(count):
                self._work()


@contextmanager
def pipelined(work: Callable[[], None], lead: int = _LEAD) -> Iterator[Pipeline]:
    """No work goes on after the block. Within it BLAS has half its threads, whose spinning would slow PyTorch's."""
    pool = ThreadPoolExecutor(1, "lazyir")
    threads = min([library["num_threads"] or 1 for library in _BLAS.info()], default=1)
    with _BLAS.limit(limits=max(1, threads // 2)):
        try:
            yield (pipeline := Pipeline(work, lead, pool))
            pipeline.finish()
        finally:
            pool.shutdown(cancel_futures=True)
