"""Run a program: the entry to the loop."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, BrokenBarrierError

from lazyir.errors import InputError
from lazyir.interp.kernels import Kernel, Precision
from lazyir.interp.loop import Listener, Machine
from lazyir.interp.memory import is_small, live_set, require_memory
from lazyir.ops.hlo.sharding import device_count
from lazyir.ops.program import Program, Ref, Step, Value

Alteration = Callable[[Step, Kernel], Kernel]


def evaluate(
    program: Program,
    given: Mapping[Ref, Value],
    wanted: Sequence[Ref],
    *,
    precision: Precision = "device",
    guess: bool = False,
    listeners: Sequence[Listener] = (),
) -> list[Value]:
    """The values of `wanted`, from the values `given` (see `bind`). They may be read-only views.

    A sharded module runs on all its devices; the results and what `listeners` see are those of the first.
    """
    on_each = [given] * device_count(program)
    return evaluate_replicas(program, on_each, wanted, precision=precision, guess=guess, listeners=[listeners])[0]


def evaluate_replicas(
    program: Program,
    given: Sequence[Mapping[Ref, Value]],
    wanted: Sequence[Ref],
    *,
    precision: Precision = "device",
    guess: bool = False,
    listeners: Sequence[Sequence[Listener]] = (),
    alter: Alteration | None = None,
    new_machine: Callable[..., Machine] = Machine,
) -> list[list[Value]]:
    """`evaluate` for each replica. They run as threads that meet at every collective, however deeply it is nested.

    `listeners` has those of the first replicas. `alter` replaces the kernel of each outermost step.
    """
    heard = [*listeners, *[()] * len(given)]
    if len(given) == 1:
        machine = new_machine(program, precision=precision, guess=guess, listeners=heard[0])
        return [_run(machine, given[0], wanted, alter)]
    barrier, met = Barrier(len(given)), Barrier(len(given))
    offered: dict[int, Value] = {}

    def run(replica: int) -> list[Value]:
        def exchange(value: Value) -> list[Value]:
            offered[replica] = value
            barrier.wait()
            everyone = [offered[other] for other in range(len(given))]
            met.wait()
            return everyone

        machine = new_machine(
            program,
            precision=precision,
            guess=guess,
            listeners=heard[replica],
            replica=replica,
            replicas=len(given),
            exchange=exchange,
        )
        try:
            return _run(machine, given[replica], wanted, alter)
        finally:
            barrier.abort()  # A replica that still waits for this one would wait for ever.

    with ThreadPoolExecutor(len(given)) as pool:
        runs = [pool.submit(run, replica) for replica in range(len(given))]
    errors = [error for error in (run.exception() for run in runs) if error]
    for error in errors:
        if not isinstance(error, BrokenBarrierError):
            raise error
    if errors:
        raise InputError("the replicas issue different numbers of collectives, so the job would hang")
    return [run.result() for run in runs]


def _run(machine: Machine, given: Mapping[Ref, Value], wanted: Sequence[Ref], alter: Alteration | None) -> list[Value]:
    program, numbers = machine.program, {ref.step for ref in given}
    plan = machine.plan([*wanted, *_assertions(program, numbers)], numbers)
    if alter:
        plan = [part._replace(kernel=part.kernel and alter(part.step, part.kernel)) for part in plan]
    absent = [step.node for step, kernel, _, _ in plan if kernel and step.resolved.has("input")]
    if absent:
        others = f"; nor have {', '.join(node.name for node in absent[1:9])}" if absent[1:] else ""
        raise InputError(
            f"{program.graph.place_of(absent[0])} is an input of {absent[0].shape.brief()} and has no value{others}"
        )
    if not is_small(plan):
        require_memory(program, live_set(plan, wanted, machine.precision) * machine.replicas)
    return machine.execute(plan, given, wanted)


def _assertions(program: Program, given: Collection[int]) -> list[Ref]:
    """Those of the module's checks on its inputs for which all is given."""
    absent = {step.number for step in program.inputs.values()}.difference(given)
    checks = program.having("assertion")
    return [Ref(s.number) for s in checks if absent.isdisjoint(x.number for x in program.ancestors([s.number]))]
