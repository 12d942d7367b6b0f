"""The parts that all findings about a live program share."""

import linecache
from dataclasses import replace
from typing import Any

import numpy as np

from lazyir.findings import Finding, Severity, Stage
from lazyir.interp.values import element, index_text, number_text, position
from lazyir.numerics.difference import errors
from lazyir.numerics.elements import epsilon_of, outside, slack, taken
from lazyir.ops.dtypes import Array, shape_of, widen
from lazyir.oracle.records import Site
from lazyir.verify.rule import Rule

_SHOWN = 8
_MOST_RANKED = 1 << 20


def finding_at(
    site: Site,
    rule: Rule,
    message: str,
    *evidence: str,
    severity: Severity | None = None,
    remedy: str = "",
    stage: Stage | None = "trace",
    details: dict[str, Any] | None = None,
) -> Finding:
    """A finding that starts its evidence with the user's line."""
    lines = [quoted(site)] if site.source else []
    lines += [f"called in {site.inner}"] if site.inner else []
    return Finding(
        rule.name,
        severity or rule.severity,
        message,
        evidence=(*lines, *evidence),
        remedy=remedy,
        source=site.source,
        module=site.module,
        stage=stage,
        details={"call": site.name, "gradient": site.gradient, **called_in(site), **(details or {})},
    )


def called_in(site: Site) -> dict[str, Any]:
    """The details that name the library which made the call, for `--ignore RULE@GLOB`."""
    return {"called_in": site.inner.file, "called_at": site.inner.line} if site.inner else {}


def quoted(site: Site) -> str:
    if not site.source:
        return "an unknown line"
    code = linecache.getline(site.source.file, site.source.line).strip()
    return f"line {site.source.line}: {code}" if code else str(site.source)


def contrast(
    actual: Array, expected: Array, names: tuple[str, str], offenders: Array | None = None
) -> tuple[list[str], dict[str, Any]]:
    """Lines and details that show how two arrays differ, or how they do at the flat positions `offenders`."""
    width = max(map(len, names)) + 1
    lines = [f"{name + ':':{width}} {values_text(x)}" for name, x in zip(names, (actual, expected), strict=True)]
    if actual.shape != expected.shape:
        return lines, {}
    if offenders is None:
        offenders = outside(actual, expected, slack(epsilon_of(actual, expected)))
        offenders = offenders if offenders.size else outside(actual, expected, 0)
    if not offenders.size:
        return lines, {}
    ranked = offenders[:: offenders.size // _MOST_RANKED + 1]
    worst = position(ranked[errors(taken(actual, ranked), taken(expected, ranked)).argmax()], actual.shape)
    values = [number_text(element(x, worst)) for x in (actual, expected)]
    if actual.size > _SHOWN:
        lines = [
            f"{offenders.size:,} of the {actual.size:,} elements of {shape_of(actual).brief()} differ, the worst at "
            f"{index_text(worst)}: {names[0]} {values[0]}, {names[1]} {values[1]}"
        ]
    return lines, {"count": offenders.size, "index": list(worst), "actual": values[0], "expected": values[1]}


def values_text(x: Array) -> str:
    numbers = [number_text(number) for number in widen(np.asarray(x.flat[:_SHOWN])).tolist()]
    return f"{shape_of(x).brief()} [{', '.join(numbers + ['...'] * (x.size > _SHOWN))}]"


def with_cause(finding: Finding, known: Finding) -> Finding:
    """`finding`, with what a static rule knows about the same call."""
    cause = f"known cause: {known.message} (lazyir explain {known.rule})"
    details = {**finding.details, "known_cause": known.rule}
    return replace(finding, evidence=(*finding.evidence, cause), remedy=known.remedy or finding.remedy, details=details)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
