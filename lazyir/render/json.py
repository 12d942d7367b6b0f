"""Reports as JSON, and back."""

import json
import math
from dataclasses import asdict
from typing import Any

from lazyir.errors import InputError
from lazyir.findings import SEVERITIES, Coverage, Finding, Label, Report, Unchecked
from lazyir.ir import Source

VERSION = 1


def dumps(data: Any) -> str:
    """Strict JSON: NaN and the infinities, which it lacks, become strings."""
    return json.dumps(_strict(data), indent=2)


def _strict(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _strict(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_strict(value) for value in data]
    return str(data) if isinstance(data, complex) or (isinstance(data, float) and not math.isfinite(data)) else data


def report_json(report: Report) -> dict[str, Any]:
    data: dict[str, Any] = {
        "version": VERSION,
        "findings": [finding_json(finding) for finding in report.findings],
        "unchecked": [asdict(entry) for entry in report.unchecked],
    }
    if coverage := report.coverage:
        data["coverage"] = {"compared": coverage.compared, "unchecked": coverage.unchecked, **coverage.counts}
    return data


def finding_json(finding: Finding) -> dict[str, Any]:
    return {**asdict(finding), "nodes": finding.nodes, "source": finding.source._asdict() if finding.source else None}


def report_from_json(data: Any, file: str = "the report") -> Report:
    """The inverse of `report_json`."""
    try:
        if data["version"] != VERSION:
            raise InputError(f"{file} is a report of version {data['version']}; upgrade lazyir to read it")
        counts = {str(name): int(count) for name, count in data.get("coverage", {}).items()}
        return Report(
            tuple(map(finding_from_json, data["findings"])),
            tuple(map(_unchecked, data["unchecked"])),
            Coverage(counts.pop("compared"), counts.pop("unchecked"), counts) if counts else None,
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{file} is not a whole lazyir report: {error!r}") from None


def finding_from_json(data: Any) -> Finding:
    """The inverse of `finding_json`. Raises KeyError, TypeError or ValueError."""
    source = data.get("source")
    labels = data.get("labels") or [{"node": node, "remark": ""} for node in data["nodes"]]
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
        module=data.get("module"),
        stage=data.get("stage"),
        path=tuple(map(str, data.get("path", ()))),
        details=dict(data.get("details", {})),
        **_place(data),
    )


def _unchecked(data: Any) -> Unchecked:
    return Unchecked(
        str(data["what"]), str(data["reason"]), nodes=tuple(map(str, data.get("nodes", ()))), **_place(data)
    )


def _place(data: Any) -> dict[str, Any]:
    file, graph = data.get("file"), data.get("graph")
    return {"file": None if file is None else str(file), "graph": None if graph is None else int(graph)}
