"""One run of the fuzzer."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Collection, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from lazyir.captures.store import prepare
from lazyir.errors import InputError
from lazyir.fuzzing.causes import symptom_of
from lazyir.fuzzing.faults import INDEX, Fault, Folder, FuzzReport, read_baseline
from lazyir.fuzzing.messages import ERRORS, Generate, Generated, ListOps, StartDevice, Watch, Watched
from lazyir.fuzzing.programs import Backend
from lazyir.fuzzing.shrinking import Case
from lazyir.fuzzing.steering import Steering
from lazyir.fuzzing.triage import Triaged, triage, watch
from lazyir.fuzzing.workers import Workers
from lazyir.hook.options import XLA, Options

DEFAULT_SECONDS = 300
_SECONDS_TO_GENERATE = 60
_WORKERS_PER_GENERATOR = 3
_TASKS_AHEAD = 16
"""Results are taken in the order of their tasks and this far behind, so the workers' timing changes nothing."""

Progress = Callable[[FuzzReport, Fault | None], None]
"""Is given the report so far after each task, with the fault that it has gained."""


@dataclass(frozen=True)
class Settings:
    """The arguments of `lazyir.fuzz`."""

    out: str | os.PathLike[str]
    programs: int | None = None
    seconds: float | None = None
    seed: int = 0
    device: str = XLA
    ops: Collection[str] = ()
    baseline: str | os.PathLike[str] | None = None
    workers: int | None = None
    imports: Collection[str] = ()
    timeout: float = 60

    def __post_init__(self) -> None:
        for name in ("programs", "seconds", "workers", "timeout"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise InputError(f"{name} must be a positive number, not {value!r}")
        for module in self.imports:
            if not all(map(str.isidentifier, module.split("."))):
                raise InputError(f"{module!r} is not the name of a module")
        if self.baseline and Path(self.baseline).resolve() == Path(self.out, INDEX).resolve():
            raise InputError(f"the run would overwrite its baseline {self.baseline}; copy that, or use another folder")
        if not hasattr(os, "fork"):
            raise InputError("fuzz runs each program in a fork, which this system does not have; use Linux or macOS")

    def worker_count(self) -> int:
        """Any device but the CPU may belong to one process at a time."""
        is_shared = self.device == XLA and os.environ.get("PJRT_DEVICE") == "CPU"
        return self.workers or (min(os.cpu_count() or 1, _TASKS_AHEAD) if is_shared else 1)


def run_campaign(settings: Settings, progress: Progress = lambda report, fault: None) -> FuzzReport:
    """The folder is up to date at all times, so an interrupt loses nothing that was listed."""
    seconds = settings.seconds or (math.inf if settings.programs else DEFAULT_SECONDS)
    deadline, count = time.monotonic() + seconds, settings.worker_count()
    backend = Backend(Options(device=settings.device).device, tuple(settings.imports))
    folder = Folder(prepare(settings.out), read_baseline(settings.baseline) if settings.baseline else [])
    with (
        ThreadPoolExecutor(count) as threads,
        closing(Workers(count, backend, settings.timeout)) as workers,
        closing(Workers(math.ceil(count / _WORKERS_PER_GENERATOR), backend, _SECONDS_TO_GENERATE, "opinfo")) as opinfo,
    ):
        if (reply := workers.ask(StartDevice(), bool)).answer is None:
            raise InputError(f"cannot fuzz the device {backend.device}: {reply.error or reply.crash}")
        steering = Steering(_chosen_ops(opinfo, settings.ops), settings.seed)
        folder.save()
        _Campaign(settings, workers, opinfo, threads, steering, folder, progress).run(deadline)
    return folder.report


def _chosen_ops(opinfo: Workers, patterns: Collection[str]) -> dict[str, list[str]]:
    """The types of each op that a pattern matches, as a whole or after a dot."""
    reply = opinfo.ask(ListOps(), dict[str, list[str]])
    if reply.answer is None:
        raise InputError(f"cannot load PyTorch's OpInfo: {reply.error or reply.crash}")
    chosen: dict[str, list[str]] = {}
    for pattern in patterns or ["*"]:
        matches = [op for op in reply.answer if fnmatchcase(op, pattern) or fnmatchcase(op, f"*.{pattern}")]
        if not matches:
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(pattern, reply.answer, 1))
            raise InputError(f"OpInfo has no op that matches {pattern!r}.{hint}")
        chosen |= {op: reply.answer[op] for op in matches}
    return chosen


class _Campaign:
    """A task either tries a new program or triages an alarm. Only the calling thread changes any state."""

    def __init__(
        self,
        settings: Settings,
        workers: Workers,
        opinfo: Workers,
        threads: ThreadPoolExecutor,
        steering: Steering,
        folder: Folder,
        progress: Progress,
    ) -> None:
        self._settings, self._workers, self._opinfo, self._threads = settings, workers, opinfo, threads
        self._steering, self._folder, self._progress = steering, folder, progress
        self._tasks: deque[tuple[Future[Any], Callable[[Any], Fault | None]]] = deque()
        self._triaged: dict[Hashable, Triaged] = {}
        self._waiting: dict[Hashable, list[str]] = {}
        """For each symptom that is being triaged, the op of each case."""

    def run(self, deadline: float) -> None:
        started, most = 0, self._settings.programs or math.inf
        while (started < most or self._tasks) and time.monotonic() < deadline:
            if started < most and len(self._tasks) < _TASKS_AHEAD:
                request = Generate(f"{self._settings.seed}/{started}", self._steering.next_targets())
                self._tasks.append((self._threads.submit(self._try, request), self._take_program))
                started += 1
            else:
                self._take_oldest()
        self._tasks = deque(task for task in self._tasks if task[1] != self._take_program or not task[0].cancel())
        while self._tasks:
            self._take_oldest()

    def _take_oldest(self) -> None:
        future, take = self._tasks.popleft()
        fault = take(future.result())
        self._folder.save()
        self._progress(self._folder.report, fault)

    def _try(self, request: Generate) -> tuple[Generated, Watched] | None:
        """None if eager PyTorch itself crashed, or raised for a statement that it had run before."""
        generated = self._opinfo.ask(request, Generated).answer
        return (generated, watch(self._workers, Watch(generated.program))) if generated else None

    def _take_program(self, tried: tuple[Generated, Watched] | None) -> None:
        report = self._folder.report
        report.programs += 1
        if tried is None:
            return
        generated, watched = tried
        self._steering.learn(generated.kernels, watched.fallbacks)
        report.compared, report.kernels = report.compared + watched.compared, len(self._steering.kernels)
        for alarm in watched.alarms:
            self._take_case(Case(generated.program, alarm, watched.differing))

    def _take_case(self, case: Case) -> None:
        symptom, op = symptom_of(case), case.guilty.op if case.guilty else ""
        if symptom in self._triaged:
            self._list(self._triaged[symptom], [op])
        elif symptom in self._waiting:
            self._waiting[symptom].append(op)
        else:
            self._waiting[symptom] = [op]
            self._tasks.append((self._threads.submit(triage, self._workers, case), partial(self._take_fault, symptom)))

    def _take_fault(self, symptom: Hashable, found: Triaged) -> Fault | None:
        self._triaged[symptom] = found
        return self._list(found, self._waiting.pop(symptom))

    def _list(self, found: Triaged, ops: list[str]) -> Fault | None:
        """`ops` has the guilty op of each case. A crash names none, and is put down to that of the shrunk program."""
        last_call = [call.op for call in found.case.program.calls if call.role != "read"][-1:]
        ops = [op or "".join(last_call) for op in ops]
        for op in ops if found.case.alarm.rule in ERRORS else ():
            self._steering.ended_a_program(op)
        return self._folder.add(found, ops)
