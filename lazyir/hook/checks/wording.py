"""Put mismatches into words."""

import linecache
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazyir.findings import Finding, Severity, Stage
from lazyir.hook.checks.mismatch import Mismatch
from lazyir.hook.checks.tolerance import close, epsilon_of, slack, typical
from lazyir.hook.sites import Site
from lazyir.interp.compare import Tolerance, compare
from lazyir.interp.values import index_text, number_text
from lazyir.ops.dtypes import Array, shape_of, widen

_SHOWN = 8
_LONGEST_ERROR = 300
_MOST_OPERANDS = 4
_REWRITE = "compute this with other ops until torch-xla is fixed, and report it at github.com/pytorch/xla"
_ELSEWHERE = "compute this with other ops or on the CPU, and report it to the backend's makers"


def finding_at(
    site: Site,
    rule: str,
    severity: Severity,
    message: str,
    *evidence: str,
    remedy: str = "",
    stage: Stage | None = "trace",
    details: dict[str, Any] | None = None,
) -> Finding:
    """A finding that starts its evidence with the user's line."""
    lines = [quoted(site)] if site.source else []
    lines += [f"called in {site.inner}"] if site.inner else []
    return Finding(
        rule,
        severity,
        message,
        evidence=(*lines, *evidence),
        remedy=remedy,
        source=site.source,
        module=site.module,
        stage=stage,
        details={"call": site.name, "gradient": site.gradient, **(details or {})},
    )


def quoted(site: Site) -> str:
    if not site.source:
        return "an unknown line"
    code = linecache.getline(site.source.file, site.source.line).strip()
    return f"line {site.source.line}: {code}" if code else str(site.source)


def contrast(actual: Array, expected: Array, names: tuple[str, str]) -> tuple[list[str], dict[str, Any]]:
    """Lines and details that show how two arrays differ."""
    width = max(map(len, names)) + 1
    lines = [f"{name + ':':{width}} {_values(x)}" for name, x in zip(names, (actual, expected), strict=True)]
    if actual.shape != expected.shape:
        return lines, {}
    relative = slack(epsilon_of(actual, expected)) if epsilon_of(expected) else 0.0
    difference = compare(actual, expected, Tolerance(relative, relative * typical(expected) if relative else 0.0))
    difference = difference or compare(actual, expected, Tolerance())
    if not difference:
        return lines, {}
    values = number_text(difference.actual), number_text(difference.expected)
    if actual.size > _SHOWN:
        lines = [
            f"{difference.count:,} of the {actual.size:,} elements of {shape_of(actual).brief()} differ, the worst at "
            f"{index_text(difference.worst)}: {names[0]} {values[0]}, {names[1]} {values[1]}"
        ]
    return lines, {
        "count": difference.count,
        "index": list(difference.worst),
        "actual": values[0],
        "expected": values[1],
    }


def _values(x: Array) -> str:
    numbers = [number_text(number) for number in widen(np.asarray(x.flat[:_SHOWN])).tolist()]
    return f"{shape_of(x).brief()} [{', '.join(numbers + ['...'] * (x.size > _SHOWN))}]"


def describe(mismatch: Mismatch) -> Finding:
    finding = _describe(mismatch)
    if mismatch.call.direct:
        return replace(finding, stage=None, remedy=_ELSEWHERE if finding.remedy == _REWRITE else finding.remedy)
    return finding


def _describe(mismatch: Mismatch) -> Finding:
    site, call = mismatch.site, mismatch.call
    given = [
        f"operand{f' {number}' * (len(call.operands) > 1)}: {_values(value)}"
        for number, slot in enumerate(call.operands[:_MOST_OPERANDS], 1)
        if (value := call.before[slot].value) is not None
    ]
    if mismatch.aspect == "raises":
        message = f"eager PyTorch rejects this {site}, and the device answers"
        remedy = "correct the call until it runs on CPU tensors; the device's result has no defined meaning"
        return finding_at(
            site, "eager-would-raise", "error", message, f"eager: {mismatch.error}", *given, remedy=remedy
        )
    if mismatch.aspect == "answers":
        message = f"{site} raises on the device, and works in eager PyTorch"
        return finding_at(site, "device-raises", "note", message, f"device: {mismatch.error}", *given, remedy=_REWRITE)
    assert mismatch.actual is not None and mismatch.expected is not None
    lines, details = contrast(mismatch.actual, mismatch.expected, ("device" if call.direct else "traced", "eager"))
    details["aspect"] = mismatch.aspect
    if mismatch.aspect == "alias":
        return _alias(mismatch, lines, details)
    if mismatch.aspect == "sizes" and mismatch.pin:
        message = f"after {site} the tensor holds the right values, but its `.shape` is {mismatch.pin.shape}"
        return finding_at(site, "wrong-result", "note", message, *lines, details=details)
    if mismatch.aspect == "shape" and mismatch.pin and mismatch.pin.shape != mismatch.actual.shape:
        lines.append(f"on the device, its `.shape` is {mismatch.pin.shape}")
    if mismatch.aspect == "variance":
        message = f"{site} updates the running variance with the biased estimate, where eager uses the unbiased one"
        remedy = "it matters only for small batches; to accept it, pass --ignore biased-running-variance"
        return finding_at(site, "biased-running-variance", "warning", message, *lines, remedy=remedy, details=details)
    if mismatch.aspect == "precision":
        message = f"{site} loses an answer that eager PyTorch keeps; in float64 the two agree"
        remedy = "rescale the operands, or compute this call in a wider type"
        return finding_at(site, "lost-precision", "warning", message, *lines, *given, remedy=remedy, details=details)
    rule = "wrong-gradient" if site.gradient else "wrong-result"
    if mismatch.gradients:
        incoming = [pin.value for pin in mismatch.gradients.incoming.values() if pin.value is not None]
        given += [f"incoming gradient: {_values(gradient)}" for gradient in incoming[:1]]
        if len(call.operands) > 1 and mismatch.slot:
            given.append(f"it is the gradient for operand {call.operands.index(mismatch.slot) + 1}")
    message = _headline(mismatch, details)
    if mismatch.aspect == "kink":
        lines.append("the function has a corner there, and both values lie between its slopes on either side")
        remedy = "it matters only if operands often lie exactly on the corner, as zeros and bfloat16 values can"
        return finding_at(site, "other-subgradient", "warning", message, *lines, *given, remedy=remedy, details=details)
    return finding_at(site, rule, "error", message, *lines, *given, remedy=_REWRITE, details=details)


def _headline(mismatch: Mismatch, details: dict[str, Any]) -> str:
    """The one difference that says most, on both sides."""
    site, pin = mismatch.site, mismatch.pin
    assert pin and mismatch.actual is not None and mismatch.expected is not None
    if mismatch.aspect == "shape":
        shape = pin.shape if mismatch.actual.shape == mismatch.expected.shape else mismatch.actual.shape
        actual, expected = f"the shape {shape}", str(mismatch.expected.shape)
    elif mismatch.aspect == "type":
        actual, expected = f"the type {mismatch.actual.dtype.name}", mismatch.expected.dtype.name
    else:
        place = f" at {index_text(details['index'])}" if mismatch.actual.size > 1 else ""
        actual, expected = details["actual"] + place, details["expected"]
    verb = "has" if site.gradient else "gives" if mismatch.slot in mismatch.call.results else "leaves"
    return f"{site} {verb} {actual}, where eager PyTorch {verb} {expected}"


def unlowerable(site: Site, error: str) -> Finding:
    """torch-xla raises `error` only at a later sync, and names a node in it and no line."""
    reason = next((line for line in error.splitlines()[1:] if line.strip()), error)
    message = f"torch-xla cannot lower {site}, so any sync or read that needs its result raises"
    remedy = f"try the call on CPU tensors, which may name a wrong argument; if it works there, {_REWRITE}"
    said = f"device: {reason[:_LONGEST_ERROR].rstrip(': ')}"
    return finding_at(site, "device-raises", "warning", message, said, remedy=remedy)


def reshaped_host(site: Site, actual: tuple[int, ...], expected: tuple[int, ...]) -> Finding:
    message = f"{site} leaves the CPU tensor with the shape {actual}, where eager PyTorch leaves {expected}"
    remedy = "move the source to the CPU first, with .cpu()"
    return finding_at(site, "wrong-result", "error", message, remedy=remedy, details={"aspect": "shape"})


def cancelled_variance(site: Site, lines: Sequence[str], details: dict[str, Any]) -> Finding:
    message = f"{site} loses accuracy on the device, because its operand's mean is large beside its spread"
    cause = "XLA computes the variance as mean(x * x) - mean(x) ** 2, which cancels"
    remedy = "subtract the mean from the operand first"
    return finding_at(
        site, "lost-precision", "warning", message, *lines, cause, remedy=remedy, stage="compiler", details=details
    )


def with_cause(finding: Finding, known: Finding) -> Finding:
    """`finding`, with what a static rule knows about the same call."""
    cause = f"known cause: {known.message} (lazyir explain {known.rule})"
    return replace(finding, evidence=(*finding.evidence, cause), remedy=known.remedy or finding.remedy)


def _alias(mismatch: Mismatch, lines: list[str], details: dict[str, Any]) -> Finding:
    call, slot = mismatch.call, mismatch.slot
    assert slot and mismatch.reader and mismatch.actual is not None and mismatch.expected is not None
    earlier = call.before[slot].value
    split = next((member.split for member in (*call.written, slot) if member.split), None)
    lines.append(f"it is then read by `{mismatch.reader.site.name}`, at {quoted(mismatch.reader.site)}")
    if split and split.name == "Module.to":
        message = "moving a module to the device untied its shared weights, so this write reaches only one of them"
        remedy = "tie the weights again after the move: model.tie_weights(), or b.weight = a.weight"
        lines.append(f"the module was moved at {quoted(split)}")
        return finding_at(call.site, "untied-weights", "warning", message, *lines, remedy=remedy, details=details)

    def unchanged(now: Array) -> bool:
        return earlier is not None and earlier.shape == now.shape and close(earlier, now, 0)

    remedy = "write to the base tensor directly, or take the view again after the write"
    if unchanged(mismatch.expected):
        message = f"{call.site} also changes another tensor, which eager PyTorch leaves alone"
        remedy = "take a real copy with .clone() before writing"
    elif unchanged(mismatch.actual):
        message = f"{call.site} does not reach a tensor that shares its memory in eager PyTorch"
    else:
        message = f"{call.site} changes a tensor that shares its memory otherwise than in eager PyTorch"
    if split:
        lines.append(f"the device and eager disagree on whether `{split.name}` copies, at {quoted(split)}")
    else:
        lines += [f"a view was made by `{view.site.name}`, at {quoted(view.site)}" for _, view in mismatch.views()[-2:]]
    return finding_at(call.site, "wrong-alias", "error", message, *lines, remedy=remedy, details=details)
