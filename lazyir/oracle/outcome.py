"""Whether a watch has checked enough to pass."""

from dataclasses import replace

from lazyir.findings import Code, Coverage, Report, Severity, Unchecked

_NOTHING_DUE: tuple[Code, ...] = ("device-unused", "steps-not-chosen")


def with_outcome(report: Report, fail_on: Severity, min_coverage: float | None) -> Report:
    """`report`, on a whole job, with an entry that keeps it from passing if it compared nothing or too little."""
    coverage, shortfalls = report.coverage or Coverage(), []
    if coverage.is_empty and report.conclusive and any(entry.code not in _NOTHING_DUE for entry in report.unchecked):
        reason = "the program used the device, and none of its results was compared; see the other reasons"
        shortfalls.append(Unchecked("the run as a whole", reason, code="nothing-compared"))
    total = coverage.compared + coverage.unchecked
    if min_coverage and (not total or coverage.compared / total < min_coverage):
        reason = f"{coverage.compared:,} of {total:,} results were compared, and {min_coverage * 100:g}% are required"
        shortfalls.append(Unchecked("enough of the run", reason, code="low-coverage"))
    return replace(report, unchecked=(*report.unchecked, *shortfalls), fail_on=fail_on)
