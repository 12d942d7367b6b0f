import gzip

import pytest

import lazyir
from lazyir.parser import limits
from tests.graphs import data, lazy_text
from tests.parser.dumps import TEXT


def test_a_chain_of_200_000_nodes():
    (graph,) = lazyir.parse(lazy_text(data("f32[]"), *(f"f32[] aten::neg(%{n})" for n in range(199_999))))
    assert (len(graph.nodes), graph.roots[0].operands, graph.roots[0].line) == (200_000, ("%199998",), 200_001)


@pytest.mark.parametrize(
    ("node", "most", "message"),
    [
        (lambda n: data(f"f32[{','.join('1' * n)}]"), limits.RANK, "limit of 64 dimensions"),
        (lambda n: data(f"{'(' * n}f32[]{')' * n}"), limits.NESTING, "limit of 32 levels"),
        (lambda n: data(f"f32[{n}]"), 2**63 - 1, r"limit of 2\^63 - 1"),
        (lambda n: f"f32[] prim::Constant(), value={'{' * n}{'}' * n}", limits.NESTING, "limit of 32 levels"),
        (lambda n: f"f32[] prim::Constant(), value={'9' * n}", limits.NUMBER_DIGITS, "limit of 400 digits"),
    ],
)
def test_limits_on_a_node(node, most, message):
    assert len(lazyir.parse(lazy_text(node(most)))[0].nodes) == 1
    with pytest.raises(lazyir.Error, match=f"line 2: .*{message}"):
        lazyir.parse(lazy_text(node(most + 1)))


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("GRAPH_LINES", 11, "dump:1: this graph is longer than the limit of 11 lines"),
        ("GRAPH_TEXT", 500, "dump:1: this graph is longer than the limit of 500 characters"),
        ("DISTINCT_LINES", 12, "dump:43: the distinct graphs so far exceed the limit of 12 lines"),
        ("DISTINCT_TEXT", len(TEXT), "dump:43: the distinct graphs so far exceed the limit of .* characters"),
        ("GRAPHS", 2, "dump:29: the file has more than the limit of 2 graphs"),
    ],
)
def test_limits_on_a_file(monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(lazyir.Error, match=message):
        lazyir.parse(TEXT * 3 + TEXT.replace("f32", "f64"), "dump")


def test_an_endless_line():
    with pytest.raises(lazyir.Error, match="a line is longer than the limit of 67,108,864 characters"):
        lazyir.parse("x" * (limits.LINE_LENGTH + 1))


def test_a_gzip_bomb(tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"\n" * (1 << 22)) * 2_500)
    with pytest.raises(lazyir.Error, match="unpacks to more than the limit of 500 times its size"):
        lazyir.load(tmp_path / "bomb.gz")


@pytest.mark.parametrize("unit", ["1 ", '"\\', "%1 = ", ", location=", "a::", "(", "/*"])
@pytest.mark.parametrize("start", ["", "f32[] a::b(", "f32[] a::b(), "])
def test_a_long_repetitive_line_is_refused(start, unit):
    """A pattern that backtracks would not come to an end."""
    with pytest.raises(lazyir.Error, match="line 2: cannot read this node"):
        lazyir.parse(f"IR {{\n%0 = {start}{unit * 100_000}\nx\n}}")
