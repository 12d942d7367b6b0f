import pytest

import lazyir
from lazyir.ops.resolve import resolve
from tests.graphs import data, lazy
from tests.ops.hlo.modules import binary, module

FOUR = [[1, 2], [10, 20], [100, 200], [1000, 2000]]
CROSSED = "replica_groups={{2,0},{1,3}}"
GROUPS = "pin_layout=0, groups=((2, 0),(1, 3))"
SUMS = [[101, 202], [1010, 2020], [101, 202], [1010, 2020]]
GATHERED = [[100, 200, 1, 2], [10, 20, 1000, 2000]] * 2
SCATTERED = [[202], [1010], [101], [2020]]
EXCHANGED = [[200, 2], [10, 1000], [100, 1], [20, 2000]]
PERMUTED = [[0, 0], [1, 2], [10, 20], [0, 0]]


def hlo(lines):
    return module(["f32[2]"], *lines.split(";"), using=[binary("add", "add")])


def collective(shape, node):
    return lazy(data("f32[2]"), data("f32[]"), f"({shape}, f32[]) xla::{node}".replace("()", "(%0, %1)", 1))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("r = f32[2] all-reduce(p0), replica_groups={}, to_apply=add", [[1111, 2222]] * 4),
        ("r = f32[2] all-reduce(p0), replica_groups=[2,2]<=[2,2]T(1,0), to_apply=add", SUMS),
        (f"s = f32[2] all-reduce-start(p0), {CROSSED}, to_apply=add; r = f32[2] all-reduce-done(s)", SUMS),
        (f"r = f32[4] all-gather(p0), {CROSSED}, dimensions={{0}}", GATHERED),
        (
            f"s = (f32[2], f32[4]) all-gather-start(p0), {CROSSED}, dimensions={{0}}; r = f32[4] all-gather-done(s)",
            GATHERED,
        ),
        (f"r = f32[1] reduce-scatter(p0), {CROSSED}, dimensions={{0}}, to_apply=add", SCATTERED),
        (f"r = f32[2] all-to-all(p0), {CROSSED}, dimensions={{0}}", EXCHANGED),
        ("r = f32[2] collective-permute(p0), source_target_pairs={{0,1},{1,2}}", PERMUTED),
        (
            "s = (f32[2], f32[2], u32[], u32[]) collective-permute-start(p0), source_target_pairs={{0,1},{1,2}};"
            "r = f32[2] collective-permute-done(s)",
            PERMUTED,
        ),
        ("r = f32[2] collective-broadcast(p0), replica_groups={{2,0}}", [[100, 200], [0, 0]] * 2),
        ("s = (f32[2], f32[2], u32[]) copy-start(p0); r = f32[2] copy-done(s)", FOUR),
        ("r = u32[] replica-id()", [0, 1, 2, 3]),
    ],
)
def test_hlo(lines, expected):
    assert [result.tolist() for (result,) in lazyir.run(hlo(lines), [{0: x} for x in FOUR])] == expected


@pytest.mark.parametrize(
    ("shape", "node", "expected"),
    [
        ("f32[2]", f"cross_replica_sum(), reduce_type=0, scale=1, {GROUPS}", SUMS),
        ("f32[2]", "cross_replica_sum(), reduce_type=2, scale=0.5, pin_layout=1, groups=()", [[500, 1000]] * 4),
        ("f32[4]", f"all_gather(), dim=0, shard_count=2, {GROUPS}", GATHERED),
        ("f32[1]", f"reduce_scatter(), reduce_type=0, scale=1, scatter_dim=0, shard_count=2, {GROUPS}", SCATTERED),
        ("f32[2]", f"all_to_all(), split_dimension=0, concat_dimension=0, split_count=2, {GROUPS}", EXCHANGED),
        ("f32[2]", "collective_permute(), source_target_pairs=((0, 1), (1, 2))", PERMUTED),
    ],
)
def test_lazy(shape, node, expected):
    results = lazyir.run(collective(shape, node), [{0: x, 1: 0} for x in FOUR], ["%2.0", "%2.1"])
    assert [[x.tolist() for x in result] for result in results] == [[values, 0] for values in expected]


@pytest.mark.parametrize(
    "line",
    [
        f"r = f32[2] all-reduce(p0), {CROSSED}, to_apply=add",
        "r = f32[8] all-gather(p0), replica_groups={}, dimensions={0}",
        "r = f32[2] collective-permute(p0), source_target_pairs={{0,3}}",
    ],
)
def test_too_few_replicas_are_named(line):
    with pytest.raises(lazyir.Undetermined, match="joins 4 replicas, but the run has inputs for 2"):
        lazyir.run(hlo(line), [{0: x} for x in FOUR[:2]])


def test_one_replica_for_an_unknown_number_is_an_assumption():
    with pytest.warns(lazyir.Assumption, match="assumed one"):
        (result,) = lazyir.run(hlo("r = f32[2] all-reduce(p0), replica_groups={}, to_apply=add"), {0: [1, 2]})
    assert result.tolist() == [1, 2]


def test_stock_dump_fixes_the_shards_but_not_the_groups():
    resolved = resolve(collective("f32[8]", "all_gather()")).steps[-1].resolved
    assert (resolved.attrs["dim"], resolved.attrs["shard_count"], resolved.missing) == (0, 4, ("groups",))
