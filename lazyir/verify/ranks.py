"""Tell from their names which files are the dumps of the ranks of one job."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

_NAMED = re.compile(r"(?i)(?:(?<![a-z])(?:rank|replica|ordinal|worker)[-_]?|\.(?=\d+$))(\d+)")
_NUMBER = re.compile(r"(\d+)(?=\D*$)")


class Job(NamedTuple):
    files: dict[int, str]
    """By rank."""
    certain: bool
    """The names say that they are ranks, rather than merely being numbered from 0."""


def jobs(files: Iterable[str]) -> list[Job]:
    """The sets of files whose names differ only in a rank: torch-xla's suffix `.N`, `rankN`, or a count from 0."""
    found: defaultdict[tuple[str, str, bool], dict[int, str]] = defaultdict(dict)
    for file in files:
        named = [*_NAMED.finditer(file)]
        if match := named[-1] if named else _NUMBER.search(file):
            before, after = (_NAMED.sub("", part) for part in (file[: match.start()], file[match.end() :]))
            found[before, after, bool(named)][int(match[1])] = file
    return [
        Job(dict(sorted(ranks.items())), certain)
        for (_, _, certain), ranks in found.items()
        if len(ranks) > 1 and (certain or set(ranks) == set(range(len(ranks))))
    ]


def with_other_ranks(chosen: Collection[str], files: Collection[str]) -> list[str]:
    """Those of `files` that are `chosen`, or are named as another rank of the same job."""
    ranks = (job.files.values() for job in jobs(files) if job.certain)
    wanted = set(chosen).union(*(job for job in ranks if any(file in chosen for file in job)))
    return [file for file in files if file in wanted]
