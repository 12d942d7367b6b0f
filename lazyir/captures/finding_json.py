"""A finding as JSON and back, alike in a capture and in a report."""

import math
from dataclasses import asdict
from typing import Any, get_args

from lazyir.findings import SEVERITIES, Finding, Label, Stage
from lazyir.ir import Source

_STAGES: tuple[Stage, ...] = get_args(Stage)


def finding_json(finding: Finding) -> dict[str, Any]:
    return {**asdict(finding), "nodes": finding.nodes, "source": finding.source._asdict() if finding.source else None}


def finding_from_json(data: Any) -> Finding:
    """The inverse of `finding_json`. Raises KeyError, TypeError or ValueError."""
    source, module, stage = data.get("source"), data.get("module"), data.get("stage")
    labels = data.get("labels") or [{"node": node, "remark": ""} for node in data.get("nodes", ())]
    return Finding(
        rule=str(data["rule"]),
        severity=SEVERITIES[SEVERITIES.index(data["severity"])],
        message=str(data["message"]),
        labels=tuple(
            Label(str(x["node"]), str(x["remark"]), int(x.get("line", 0)), str(x.get("text", ""))) for x in labels
        ),
        evidence=tuple(map(str, data.get("evidence", ()))),
        remedy=str(data.get("remedy", "")),
        source=Source(str(source["file"]), int(source["line"]), str(source.get("function", ""))) if source else None,
        module=None if module is None else str(module),
        stage=None if stage is None else _STAGES[_STAGES.index(stage)],
        path=tuple(map(str, data.get("path", ()))),
        details=dict(data.get("details", {})),
        **place_from_json(data),
    )


def place_from_json(data: Any) -> dict[str, Any]:
    file, graph = data.get("file"), data.get("graph")
    return {"file": None if file is None else str(file), "graph": None if graph is None else int(graph)}


def strict(data: Any) -> Any:
    """`data` with NaN and the infinities, which JSON lacks, as strings."""
    if isinstance(data, dict):
        return {key: strict(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [strict(value) for value in data]
    return str(data) if isinstance(data, complex) or (isinstance(data, float) and not math.isfinite(data)) else data
