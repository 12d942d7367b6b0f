"""Rounding is not a fault, and a small fault is not rounding. Nor is a random draw."""

import pytest

from tests.hook.pytorch.harness import (
    VERSION,
    XLA,
    F,
    assert_clean,
    nn,
    on_device,
    randn,
    sync,
    torch,
    verdicts,
    watched,
)

pytestmark = pytest.mark.xla


def train(model, make_input, autocast=False):
    model.to(XLA)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast("xla", torch.bfloat16, enabled=autocast):
            loss = model(make_input()).float().square().mean()
        loss.backward()
        optimizer.step()
        sync()


def layers():
    return nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 8), nn.Softmax(-1))


def test_a_float64_sum_that_cancels_to_its_last_bits_is_quiet():
    def program():
        for seed in range(8):
            terms = torch.randn(6, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
            terms[-1] = -terms[:-1].flip(0).sum()
            torch.trace(terms.diag().to(XLA)).cpu()

    assert_clean(watched(program))


def test_rounding_in_a_write_to_a_view_is_no_wrong_formula():
    def program():
        base = torch.zeros(2, 20).to(XLA)
        F.logsigmoid(torch.arange(1.0, 21).to(XLA), out=base[1])
        base.cpu()

    assert verdicts(watched(program)) == []


def test_batch_norm_with_an_infinite_scale_is_quiet():
    def program():
        mean, variance, scale, offset = (on_device([x]) for x in (2.99, 2.12, float("inf"), 1.37))
        F.batch_norm(on_device([[2.82], [-8.14]]), mean, variance, scale, offset).cpu()

    assert verdicts(watched(program, ignore=["nan"])) == []


def test_autocast_is_quiet():
    assert_clean(watched(lambda: train(layers(), lambda: randn(16, 32), autocast=True)))


def test_bfloat16_is_quiet():
    assert_clean(watched(lambda: train(layers().bfloat16(), lambda: randn(16, 32, dtype=torch.bfloat16))))


def test_a_long_sum_that_the_device_keeps_in_bfloat16_is_quiet():
    def program():
        layer = nn.ConvTranspose3d(1, 4, 1).bfloat16().to(XLA)
        result = layer(randn(2, 1, 24, 24, 24, dtype=torch.bfloat16))
        result.backward(randn(*result.shape, dtype=torch.bfloat16) + 0.1)
        layer.bias.grad.cpu()

    assert verdicts(watched(program)) == []


def test_cancellation_and_long_sums_are_quiet():
    def program():
        x = randn(20_000) + 1000
        [y.cpu() for y in ((x - x.mean()).sum(), x.var(), x[:2000].cumsum(0), x[:64].view(8, 8).softmax(1))]

    assert_clean(watched(program))


def test_an_error_of_one_part_in_a_thousand_is_caught():
    def program():
        x = on_device([-0.04, 1.0]).requires_grad_()
        F.elu(x).sum().backward()  # here
        x.grad.cpu()

    assert verdicts(watched(program)) == [("wrong-gradient", "here", "trace")]


def test_a_fault_in_bfloat16_is_caught():
    def program():
        x = on_device([-0.75, 1.0], torch.bfloat16).requires_grad_()
        F.elu(x).sum().backward()  # here
        x.grad.cpu()

    assert verdicts(watched(program)) == [("wrong-gradient", "here", "trace")]


def test_an_integer_that_is_off_by_one_is_caught():
    def program():
        torch.div(on_device([2**25 + 3]), 2, rounding_mode="floor").cpu()  # here

    assert verdicts(watched(program)) == [("wrong-result", "here", "trace")]


@pytest.mark.skipif(VERSION < (2, 2), reason="older releases do not give this constant")
def test_integers_that_the_graph_holds_as_floats():
    def program():
        torch.linspace(4.3, -3, 50, dtype=torch.int64, device=XLA).cpu()  # here

    assert verdicts(watched(program)) == [("wrong-result", "here", "trace")]


def test_dropout_is_compared_also_inside_attention():
    report = watched(lambda: train(nn.TransformerEncoderLayer(8, 2, 16, dropout=0.3), lambda: randn(4, 2, 8)))
    assert_clean(report)
    assert report.coverage.counts["gradients_compared"] > 30


def test_a_fault_after_dropout_is_caught():
    def program():
        F.dropout(randn(3, 3, 3), 0.2).diagonal().cpu()  # here

    assert verdicts(watched(program)) == [("wrong-result", "here", "trace")]


@pytest.mark.skipif(VERSION < (2, 2), reason="older releases have no kernel for it")
def test_a_fault_inside_a_random_call_is_caught():
    def program():
        torch.native_dropout(randn(16), 0.2, True)[0].cpu()  # here

    assert verdicts(watched(program)) == [("wrong-result", "here", "trace")]


def test_a_draw_that_cannot_be_repeated_is_unchecked():
    report = watched(lambda: torch.randperm(9, device=XLA).cpu())
    assert verdicts(report) == []
    assert report.coverage.unchecked == 1
    assert "randperm" in report.unchecked[0].what


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.bernoulli(on_device([0.5, 2.0])),  # here
        lambda: torch.multinomial(on_device([0.5, -2.0]), 1),  # here
    ],
    ids=["bernoulli", "multinomial"],
)
def test_a_draw_from_no_distribution_is_caught(draw):
    assert verdicts(watched(lambda: draw().cpu())) == [("eager-would-raise", "here", "trace")]


def test_rounding_that_cancels_only_without_fusion_is_quiet():
    def program():
        a, b = randn(64), randn(64)
        product = a * b
        (a.neg() * b + product).cpu()

    assert_clean(watched(program))


def test_a_variance_that_cancels_on_the_device_is_lost_precision():
    def program():
        F.layer_norm(randn(3, 16) + 1000, [16]).cpu()  # here

    assert verdicts(watched(program)) == [("lost-precision", "here", "compiler")]


def test_a_function_of_integers_that_cancels_is_only_rounded():
    assert verdicts(watched(lambda: torch.special.ndtr(on_device([-5]), out=on_device([0.0])).cpu())) == []


@pytest.mark.parametrize("special", [float("nan"), float("inf")])
def test_padding_times_a_weight_that_is_not_finite_is_left_to_the_device(special):
    def program():
        weight = torch.randn(1, 2, 3, 4, 5).index_fill(4, torch.tensor(1), special)
        F.conv_transpose3d(randn(1, 1, 4, 3, 4), weight.to(XLA), stride=2, padding=1, output_padding=1).cpu()

    report = watched(program, ignore=["nan"])
    assert (verdicts(report), {entry.code for entry in report.unchecked}) == ([], {"device-choice"})


@pytest.mark.parametrize("shape", [(), (1,), (5, 3)])
@pytest.mark.parametrize("bounds", [(-0.5, 0.5), (0, 1), (0, None), (None, 0.3), (float("nan"), 0.5)])
def test_a_nan_in_a_clamp_is_not_put_down_to_the_compiler(shape, bounds):
    x = torch.full(shape, float("nan"))
    report = watched(lambda: x.to(XLA).clamp(*bounds).cpu(), ignore=["nan"])
    is_dropped = not x.to(XLA).clamp(*bounds).cpu().isnan().any()
    assert {x.rule for x in report.findings} <= {"other-nan-handling", "recompile"}
    assert verdicts(report) or report.unchecked or not is_dropped


def test_a_gradient_that_cancels_as_a_whole_is_only_rounded():
    def program():
        x = on_device([0.146]).requires_grad_()
        F.normalize(x, p=0.5, dim=0).backward(on_device([1.44]))
        x.grad.cpu()

    assert verdicts(watched(program)) == []


def test_a_variance_that_cancels_in_float16_is_not_put_down_to_a_miscompilation():
    x, weight, bias = (on_device(x, torch.float16) for x in ([[-4.16], [-6.22]], [7.54], [7.0]))
    report = watched(lambda: F.batch_norm(x, None, None, weight, bias, training=True).cpu())
    assert {rule for rule, _, _ in verdicts(report)} <= {"lost-precision"}


def test_small_terms_that_a_bfloat16_sum_loses_are_only_rounding():
    terms = torch.tensor([1, *[1e-4] * 997, -1, -0.0997]).bfloat16()
    images = terms.reshape(10, 1, 10, 10).repeat(1, 2, 1, 1)
    assert verdicts(watched(lambda: images.to(XLA).sum((0, 2, 3)).cpu())) == []


def test_the_log_determinant_of_a_singular_matrix_is_not_put_down_to_the_compiler():
    report = watched(lambda: torch.linalg.slogdet(torch.arange(1.0, 401).reshape(20, 20).to(XLA))[1].cpu())
    assert "miscompiled" not in [rule for rule, _, _ in verdicts(report)]


def test_minus_one_to_a_negative_power_is_left_to_the_device():
    base, exponents = on_device([[-1, -1]], torch.int32), on_device([[-2, -3], [-4, 2]], torch.int32)
    assert verdicts(watched(lambda: base.pow(exponents).cpu())) == []
