"""Apply every rule to some graphs."""

from collections.abc import Iterable
from dataclasses import replace

import lazyir.verify.rules  # noqa: F401
from lazyir.findings import SEVERITIES, Finding, Report, Unchecked
from lazyir.ir import Graph
from lazyir.ops.program import Program
from lazyir.ops.resolve import Supplied, resolve
from lazyir.verify.rule import RULES


def check(graphs: Iterable[Graph], supplied: Supplied | None = None) -> Report:
    programs: list[Program] = []
    distinct: dict[int, Program] = {}
    results: list[Finding | Unchecked] = []
    for graph in graphs:
        if id(graph.nodes) in distinct:
            programs.append(replace(distinct[id(graph.nodes)], graph=graph))
            continue
        program = distinct[id(graph.nodes)] = resolve(graph, supplied)
        programs.append(program)
        for part in (program, *program.computations.values()):
            for rule in RULES.values():
                results += rule.each_graph(part) if rule.each_graph else ()
    for rule in RULES.values():
        results += rule.across_graphs(programs) if rule.across_graphs else ()
    findings = [result for result in results if isinstance(result, Finding)]
    findings.sort(key=lambda f: (SEVERITIES.index(f.severity), f.graph or 0, f.labels[0].line if f.labels else 0))
    unchecked = tuple(result for result in results if isinstance(result, Unchecked))
    return Report(tuple(findings), unchecked, graphs=tuple(program.graph for program in programs))
