"""Reductions, products and layers on values worked out by hand, as every era prints them. Needs no torch."""

from math import inf, log, nan

import numpy as np
import pytest

import lazyir
from lazyir.ops.kernels import jacobi
from lazyir.ops.kernels.sums import total


def graph(node, operands, stock=False):
    """`node` is `SHAPE OP` and its attributes, and reads the `operands` in order. `stock` prints as 2.2 does."""
    head, _, attributes = node.partition(" | ")
    shape, _, name = head.rpartition(" ")
    lines = [(operand, "xla::device_data()", "device=CPU:0") for operand in operands]
    lines.append((shape, f"{name}({', '.join(f'%{k}' for k in range(len(operands)))})", attributes))
    body = [
        ", ".join(filter(None, [f"  %{k} = {shape} {call}", f"xla_shape={shape}" if stock else tags]))
        for k, (shape, call, tags) in enumerate(lines)
    ]
    return lazyir.parse("IR {\n" + "\n".join(body) + ", ROOT=0\n}\n")[0]


def run(node, *values, stock=False, told=None, **options):
    arrays = [np.asarray(value) for value in values]
    shapes = [f"{'s64' if x.dtype.kind == 'i' else 'f32'}[{','.join(map(str, x.shape))}]" for x in arrays]
    parsed, last = graph(node, shapes, stock), f"%{len(arrays)}"
    outputs = [f"{last}.{k}" for k in range(len(parsed.nodes[-1].shape.elements) or 1)]
    inputs = {k: x if x.dtype.kind == "i" else x.astype(np.float32) for k, x in enumerate(arrays)}
    return lazyir.run(parsed, inputs, outputs, attributes={last: told} if told else None, **options)


def assert_values(actual, expected):
    assert len(actual) == len(expected)
    for ours, wanted in zip(actual, expected, strict=True):
        assert ours.shape == np.shape(wanted)
        np.testing.assert_allclose(ours, wanted, rtol=1e-5, atol=1e-6)


M = [[1.0, 5, 2], [4, 0, 4]]
IMAGE = [[[[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]]]
CONV = "stride=(1, 1), padding=(0, 0), dilation=(1, 1), transpose=0, output_padding=(0, 0), groups=1"
POOL = "spatial_dim_count=2, kernel_size=(2, 2), stride=(2, 2), padding=(0, 0)"
ROWS = "dimensions=(1), keep_reduced_dimensions=0"
BOXES = [[0.0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]

CASES = [
    (f"s32[2] aten::sum | {ROWS}, dtype=3", [[[1.9, 1.9], [-0.5, 2]]], [[2, 2]]),
    (f"f32[2] aten::var | {ROWS}, unbiased=0", [[[1.0, 3], [0, 4]]], [[1, 4]]),
    (f"f32[1] aten::logsumexp | {ROWS}", [[[1000.0, 1000]]], [[1000 + log(2)]]),
    (f"pred[2] aten::all | {ROWS}", [M], [[True, False]]),
    ("f32[2,3] aten::amax | dim=, keepdim=0", [M], [M]),
    ("f32[2] aten::amin | dimensions=(1), keepdim=0", [M], [[1, 0]]),
    ("(f32[1], s64[1]) aten::max | dim=1, keepdim=0", [[[9, nan, 1, 2]]], [[9], [3]]),
    ("s64[] aten::argmax | dim=-1, keepdim=0", [[[0.0, 1], [7, 2]]], [2]),
    ("f32[1] aten::count_nonzero | dims=1", [M], [[3, 2]]),
    ("(f32[5], s32[5]) aten::cummax | dim=0", [[2, 5, 5, nan, 1]], [[2, 5, 5, nan, 1], [0, 1, 1, 3, 4]]),
    ("(f32[2], s64[2]) aten::topk | k=2, dim=0, largest=1, sorted=1", [[4.0, nan, 4, 1]], [[nan, 4], [1, 0]]),
    ("f32[3] aten::softmax | dim=0, dtype=-1", [[0, log(3), -inf]], [[0.25, 0.75, 0]]),
    ("f32[2,2] aten::ger", [[1.0, 2], [3.0, 4]], [[[3, 4], [6, 8]]]),
    ("f32[1,1,1] aten::baddbmm", [[[[2.0]]], [[[3.0]]], [[[5.0]]], 10.0, 100.0], [[[[560]]]]),
    ("f32[2] aten::einsum | equation=(ii,ij->i)", [[[1.0, 9], [9, 2]], M], [[8, 16]]),
    ("f32[2,2] aten::cholesky | lower=0", [[[4.0, 2], [0, 10]]], [[[2, 1], [0, 3]]]),
    ("(f32[2], f32[0]) aten::symeig | eigenvectors=0, lower=1", [[[2.0, 0], [1, 2]]], [[1, 3], []]),
    ("(f32[], f32[]) aten::slogdet", [[[1.0, 2], [3, 4]]], [-1, log(2)]),
    (f"f32[1,1,2,2] aten::convolution_overrideable | {CONV}", [IMAGE, [[[[1.0, 0], [0, 2]]]], [0.5]],
     [[[[[11.5, 14.5], [20.5, 23.5]]]]]),
    (f"f32[1,1,1,1] aten::max_pool2d | {POOL}", [IMAGE], [[[[[5]]]]]),
    (f"f32[1,1,2,2] aten::avg_pool2d | {POOL}, count_include_pad=1", [IMAGE], [[[[[3, 4.5], [7.5, 9]]]]]),
    ("f32[1,1,1,3] aten::adaptive_avg_pool2d | output_size=(1, 3)", [IMAGE], [[[[[4, 5, 6]]]]]),
    ("f32[1,1,1,2] aten::max_unpool2d_backward | output_size=(3, 3)", [IMAGE, [[[[0.0, 0]]]], [[[[8, 1]]]]],
     [[[[[9, 2]]]]]),
    ("f32[1,1,1,2] aten::upsample_nearest2d_backward | output_size=(3, 3), input_size=(1, 1, 1, 2)", [IMAGE],
     [[[[[27, 18]]]]]),
    ("f32[1,1,1,2] aten::upsample_bilinear2d_backward | output_size=(3, 3), input_size=(1, 1, 1, 2), align_corners=1",
     [IMAGE], [[[[[19.5, 25.5]]]]]),
    ("f32[] aten::l1_loss | reduction=1", [[1.0, 5], [2.0, 2]], [2]),
    ("f32[2] aten::l1_loss_backward | reduction=1", [4.0, [1.0, 2], [2.0, 2]], [[-2, 2]]),
    ("f32[] aten::nll_loss | reduction=1, ignore_index=-100", [M, [1, 7]], [-5]),
    ("f32[2] xla::moving_average | alpha=0.25", [[4.0, 8], [0.0, 4]], [[1, 5]]),
    ("s32[<=3] xla::nms", [BOXES, [1.0, 3, 2], 0.5], [[1, 2]]),
    ("(s32[3], s32[]) xla::nms | output_size=3", [BOXES, [1.0, 3, 2], 0.0, 0.5], [[1, 2, 0], 2]),
]  # fmt: skip


@pytest.mark.parametrize(("node", "operands", "expected"), CASES, ids=[case[0].split("::")[1][:24] for case in CASES])
def test_values(node, operands, expected):
    assert_values(run(node, *operands), expected)


@pytest.mark.parametrize(
    ("node", "operands", "expected"),
    [
        ("f32[3] aten::sum", [M], [[5, 5, 6]]),
        ("f32[2] aten::mean", [[[[1.0]], [[3.0]]]], [[1, 3]]),
        ("s64[2,1] aten::argmin", [M], [[[0], [1]]]),
        ("pred[] aten::any", [M], [True]),
        ("f32[1,1,3,1] aten::_adaptive_avg_pool2d", [IMAGE], [[[[[2], [5], [8]]]]]),
        ("f32[2] aten::mse_loss", [[1.0, 2], [3.0, 1]], [[4, 1]]),
        ("f32[2] xla::dot_general", [M, [1.0, 0, 1]], [[3, 8]]),
    ],
)
def test_shapes_fix_some_settings_of_a_stock_dump(node, operands, expected):
    assert_values(run(node, *operands, stock=True), expected)


@pytest.mark.parametrize(
    ("node", "operands", "lacks", "likeliest"),
    [
        ("f32[2] aten::sum", [[[1.0, 2], [3, 4]]], "dimensions", [[3, 7]]),
        ("f32[1,2] aten::softmax", [[[0.0, 0]]], "dim", [[[0.5, 0.5]]]),
        ("f32[] aten::var", [[1.0, 3]], "correction", [2]),
        ("f32[] aten::mse_loss", [[1.0, 2], [3.0, 2]], "reduction", [2]),
        ("(f32[1], s64[1]) aten::topk", [[1.0, 3]], "largest", [[3], [1]]),
        ("f32[3,2] aten::einsum", [M], "equation", [np.transpose(M)]),
        ("f32[1,1,1,1] aten::avg_pool2d", [IMAGE], "kernel_size", [[[[[5]]]]]),
        ("f32[1,2,1,1] aten::convolution_overrideable", [IMAGE, np.ones((2, 1, 3, 3))], "stride", [[[[[45]], [[45]]]]]),
    ],
)
def test_other_settings_are_declined_or_guessed_aloud(node, operands, lacks, likeliest):
    with pytest.raises(lazyir.Undetermined, match=lacks):
        run(node, *operands, stock=True)
    with pytest.warns(lazyir.Assumption) as warned:
        assert_values(run(node, *operands, stock=True, guess=True), likeliest)
    assert any(lacks in str(warning.message) for warning in warned)


def test_supplied_settings_fix_the_rest_of_a_convolution():
    told = {"stride": (2, 2), "padding": (0, 0), "dilation": (1, 1)}
    node, x, weight = "f32[1,2,1,4] aten::convolution_overrideable", [[[[1.0, 2]]]], [[[[1.0]], [[10.0]]]]
    assert_values(run(node, x, weight, stock=True, told=told), [[[[[1, 0, 2, 0]], [[10, 0, 20, 0]]]]])


def test_settings_that_no_dump_prints():
    with pytest.warns(lazyir.Assumption, match="growth_"):
        assert_values(run("(s64[], f32[]) aten::_amp_update_scale", 1999, 8.0, 0.0), [0, 16])
    quantize = "f32[2,2] xla::quantize_tensor | quant_min=-128, quant_max=127, dtype=torch.int8"
    with pytest.raises(lazyir.Undetermined, match="scale"):
        run(quantize, [[1.0, 1], [1, 999]])
    told = {"scale": (0.5, 2), "zero_point": (1, 0), "axis": 1}
    assert_values(run(quantize, [[1.0, 1], [1.3, 999]], told=told), [[[3, 0], [4, 127]]])
    told = {"scale": 0.5, "zero_point": 1}
    assert_values(run("s64[2] xla::dequantize_tensor | quant_min=0, quant_max=9", [3, 5], told=told), [[1, 2]])


@pytest.mark.parametrize(
    ("node", "operands", "rule", "words"),
    [
        ("f32[2,2] aten::mm", ["f32[2,3]", "f32[4,2]"], "invalid-node", "3 is not 4"),
        ("f32[2] aten::sum", ["f32[3,4]"], "invalid-node", "cannot make f32[2]"),
        ("f32[1,4,3,3] aten::convolution_overrideable", ["f32[1,3,3,3]", "f32[4,2,1,1]"], "invalid-node", "cannot"),
        ("f32[2,2] aten::mm", ["f32[2,3]", "s64[3,2]"], "eager-would-raise", "Float != Long"),
        ("s64[] aten::argmax", ["pred[3]"], "eager-would-raise", "Bool"),
        ("s64[] aten::mse_loss", ["s64[3]", "s64[3]"], "eager-would-raise", "Long"),
    ],
)
def test_faults_show_in_a_stock_dump(node, operands, rule, words):
    (finding,) = lazyir.check(graph(node, operands, stock=True)).findings
    assert (finding.rule, finding.severity) == (rule, "error")
    assert words in finding.message


def test_eager_rejects_a_pool_that_is_mostly_padding():
    node = f"f32[1,1,3,3] aten::max_pool2d | {POOL.replace('(0, 0)', '(2, 2)')}"
    (finding,) = lazyir.check(graph(node, ["f32[1,1,3,3]"])).findings
    assert "pad should be at most half" in finding.message


def test_large_sums_in_any_layout():
    rng = np.random.default_rng(0)
    for _ in range(40):
        x = rng.normal(size=rng.permutation([1, 7, 20, 33])).transpose(rng.permutation(4))
        dims, keep = tuple(rng.permutation(4)[: rng.integers(5)].tolist()), bool(rng.integers(2))
        assert_values([total(x, dims, keep)], [x.sum(dims, keepdims=keep)])


@pytest.mark.parametrize("sizes", [(2, 7, 4), (3, 6), (1, 1), (0, 3)])
def test_jacobi_factors_rebuild_the_matrix(sizes):
    a = np.random.default_rng(0).normal(size=sizes)
    gram = a @ a.swapaxes(-1, -2)
    with np.errstate(all="ignore"):
        (u, singular, v), (values, vectors) = jacobi.svd(a), jacobi.eigh(gram)
    kept = singular.shape[-1]
    np.testing.assert_allclose((u[..., :kept] * singular[..., None, :]) @ v[..., :kept].swapaxes(-1, -2), a, atol=1e-5)
    np.testing.assert_allclose(gram @ vectors, vectors * values[..., None, :], atol=1e-4)
