"""Reports as JSON, and back."""

from dataclasses import asdict
from typing import Any

from lazyir.findings import Finding, Report

VERSION = 1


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
