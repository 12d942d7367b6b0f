"""The symbolic sets, held against the interpreter run on element ids."""

import math
import random

import numpy as np
import pytest

import lazyir
from lazyir.ops.program import Ref
from lazyir.ops.resolve import resolve
from lazyir.verify.provenance.blocks import contains, run
from lazyir.verify.provenance.forward import Tracer
from lazyir.verify.provenance.origins import origin
from tests.graphs import data, lazy
from tests.verify.provenance.random_graphs import Chain
from tests.verify.provenance.reports import stripped


def random_case(seed):
    """A chain, the name of each id, and the ids in the result. The ids of %0 are its positions plus 1."""
    rng = random.Random(seed)
    chain = Chain(rng)
    for _ in range(rng.randint(1, 6)):
        chain.extend()
    names, inputs = ["0"], {}
    for number, dims in chain.inputs.items():
        inputs[number] = np.arange(len(names), len(names) + math.prod(dims)).reshape(dims)
        names += [f"%{number}[{','.join(map(str, index))}]" for index in np.ndindex(*dims)]
    start = rng.randrange(inputs[0].size)
    followed = (start, rng.randint(start + 1, inputs[0].size))
    return chain.lines, names, lazyir.run(lazy(*chain.lines), inputs)[0].ravel(), followed


def follow(lines, followed):
    program = resolve(lazy(*lines))
    return Tracer(program).follow(program.steps[0], run(*followed))


@pytest.mark.parametrize("seeds", [range(start, start + 150) for start in range(0, 450, 150)])
def test_a_set_arrives_exactly_where_the_interpreter_puts_it(seeds):
    for seed in seeds:
        lines, _, ids, (start, stop) = random_case(seed)
        expected = {position for position, n in enumerate(ids) if start < n <= stop}
        fate = follow(lines, (start, stop))
        blocks = [block for arrival in fate.arrivals for block in arrival.spread.blocks]
        assert not fate.doubt, seed
        assert {position for block in blocks for position in block.positions(ids.size)} == expected, seed
        assert all(contains(blocks, p) == (p in expected) for p in range(0, ids.size, 7)), seed


def test_each_element_comes_from_where_the_interpreter_takes_it():
    for seed in range(200):
        lines, names, ids, _ = random_case(seed)
        program = resolve(lazy(*lines))
        positions = range(0, ids.size, 1 + ids.size // 20)
        assert [origin(program, Ref(len(lines) - 1), p) for p in positions] == [names[ids[p]] for p in positions], seed


def test_without_attributes_no_claim_is_false():
    decided = 0
    for seed in range(300):
        lines, _, ids, (start, stop) = random_case(seed)
        count = np.count_nonzero((start < ids) & (ids <= stop))
        fate = follow(stripped(lines), (start, stop))
        assert all(0 < arrival.spread.least <= count for arrival in fate.arrivals), seed
        assert fate.arrivals or fate.doubt or not count, seed
        decided += not fate.doubt
    assert decided > 100


def test_a_set_of_a_trillion_elements_stays_a_few_blocks():
    n = 10**6
    lines = [
        data(f"s8[{n * n}]"),
        f"s8[{n},{n}] aten::view(%0), output_size=({n}, {n})",
        f"s8[{n},{n}] aten::permute(%1), dims=(1, 0)",
        f"s8[{n // 2},{n}] xla::select(%2), dim=0, start=1, end={n}, stride=2",
    ]
    blocks = follow(lines, (n + 5, n * n)).arrivals[0].spread.blocks
    assert len(blocks) <= 2
    assert sum(block.least for block in blocks) == (n * n - n - 4) // 2


def test_the_pieces_of_a_split_are_told_apart():
    lines = [data("f32[5]"), "(f32[2], f32[3]) aten::split(%0), num_outputs=2, split_sizes=(2, 3), dim=0"]
    lines.append("f32[3] aten::neg(%1.1)")
    assert follow(lines, (0, 2)) == ([], "", None)
    assert follow(lines, (0, 4)).arrivals[0].spread.blocks == run(0, 2)
