import pytest

from tests.hook.pytorch.harness import (
    VERSION,
    XLA,
    F,
    assert_clean,
    mark,
    nn,
    notes,
    on_device,
    randn,
    sync,
    torch,
    verdicts,
    watched,
)

pytestmark = pytest.mark.xla


def test_a_wrong_gradient_is_blamed_on_its_forward_line():
    def program():
        x = randn(6).requires_grad_()
        hidden = F.elu(x * 2)  # here
        hidden.square().sum().backward()
        x.grad.cpu()

    report = watched(program)
    assert verdicts(report) == [("wrong-gradient", "here", "trace")]
    assert report.findings[0].details["gradient"]


def test_it_has_the_module_path_and_does_not_cascade_through_training():
    def program():
        model = nn.Sequential(nn.Linear(4, 4), nn.ELU(), nn.Linear(4, 1)).to(XLA)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(2):
            optimizer.zero_grad()
            loss = model(randn(5, 4)).sum()  # here
            loss.backward()
            optimizer.step()
            sync()

    report = watched(program)
    assert verdicts(report) == [("wrong-gradient", "here", "trace")]
    assert report.findings[0].module == "Sequential.1"


def test_autograd_grad_and_a_sync_before_the_backward_pass():
    def program():
        x = randn(5).requires_grad_()
        loss = F.elu(x).sum()  # here
        sync()
        torch.autograd.grad(loss, x)[0].cpu()

    assert verdicts(watched(program)) == [("wrong-gradient", "here", "trace")]


@pytest.mark.parametrize("side", [4, 64])
@pytest.mark.parametrize("kinked", [F.relu, torch.abs, F.leaky_relu, lambda x: x.clamp(min=0)])
def test_a_kink_that_rounding_tips_before_a_sync_is_no_fault(kinked, side):
    def program():
        left, right = randn(side, 3000).requires_grad_(), randn(3000, side)
        noise = left @ right - (left.detach().cpu().double() @ right.cpu().double()).float().to(XLA)
        loss = kinked(noise + (torch.arange(side) % 2).to(XLA)).sum()
        sync()
        loss.backward()
        left.grad.cpu()

    assert verdicts(watched(program)) == []


def test_a_maximum_that_rounding_tips_before_a_sync_is_no_fault():
    def program():
        left, right = randn(32, 3000).requires_grad_(), randn(3000, 32)
        exact = (left.detach().cpu().double() @ right.cpu().double()).float()
        rival = (exact + (torch.arange(32) > 0)).to(XLA)
        loss = torch.stack([left @ right, rival]).amax(0).sum()
        sync()
        loss.backward()
        left.grad.cpu()

    assert verdicts(watched(program)) == []


def test_a_wrong_gradient_of_a_rounded_value_is_found_after_a_sync():
    def program():
        x = randn(40, 40).requires_grad_()
        loss = F.elu(x @ randn(40, 40) / 6).sum()  # here
        sync()
        loss.backward()
        x.grad.cpu()

    assert verdicts(watched(program)) == [("wrong-gradient", "here", "trace")]


def test_a_stale_forward_pass_does_not_make_its_gradients_wrong():
    def program():
        for alpha in (3.0, 0.5):
            x = randn(59).requires_grad_()
            loss = F.celu(x.detach(), alpha).mul(x).sum()  # here
            sync()
            loss.backward()
            x.grad.cpu()

    assert verdicts(watched(program)) == [("stale-executable", "here", "cache")]


def test_gradients_through_writes_to_views_and_several_results():
    def program():
        x = randn(4, 4).requires_grad_()
        hidden = x.sin()
        hidden[1:3].mul_(3)
        left, right = hidden.chunk(2, 1)
        (left.relu() * right + right).sum().backward()
        x.grad.cpu()

    report = watched(program)
    assert_clean(report)
    assert report.coverage.counts["gradients_compared"] >= 8


def test_a_hook_that_changes_a_gradient_is_no_fault():
    def program():
        x = randn(4).requires_grad_()
        hidden = x.sin()
        hidden.register_hook(lambda gradient: gradient.clamp(max=0.1))
        (hidden * 3).sum().backward()
        x.grad.cpu()

    assert_clean(watched(program))


def test_a_custom_function_is_no_false_alarm():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 1

        @staticmethod
        def backward(context, gradient):
            return -gradient

    def program():
        x = randn(4).requires_grad_()
        Reverse.apply(x.tanh()).square().sum().backward()
        x.grad.cpu()

    assert_clean(watched(program))


def test_the_calls_in_a_custom_backward_pass_are_checked():
    class Clip(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 1

        @staticmethod
        def backward(context, gradient):
            return gradient / gradient.norm(float("inf"))  # here

    def program():
        x = randn(4).requires_grad_()
        (Clip.apply(x) * 3).sum().backward()
        x.grad.cpu()

    assert verdicts(watched(program)) == [("wrong-result", "here", "trace")]


def test_a_wrong_gradient_inside_a_checkpoint():
    from torch_xla.utils.checkpoint import checkpoint

    def block(x):
        return F.elu(x * 2)  # here

    def program():
        x = randn(7).requires_grad_()
        checkpoint(block, x).sum().backward()
        x.grad.cpu()

    assert verdicts(watched(program)) == [("wrong-gradient", "here", "trace")]


def test_a_known_cause_brings_its_workaround():
    def program():
        x = on_device([-3.0, 1.0]).requires_grad_()
        F.elu(x).sum().backward()
        x.grad.cpu()

    (finding,) = watched(program).findings
    assert finding.message == "the gradient of `elu` has -2 at [0], where eager PyTorch has 0.04978707"
    assert "elu-gradient" in finding.evidence[-1]
    assert "inplace=True" in finding.remedy


def test_another_slope_at_a_corner_is_a_warning():
    def program():
        x = on_device([0.0, 1.0, 6.0]).requires_grad_()
        F.relu6(x).sum().backward()  # here
        x.grad.cpu()

    report = watched(program)
    assert verdicts(report) == [("other-subgradient", "here", "trace")]
    assert report.ok


def test_an_operand_that_changes_behind_autograd_is_no_false_alarm():
    def program():
        x = randn(3).requires_grad_()
        loss = (x * x).sum()
        x.data.mul_(2)
        loss.backward()
        x.grad.cpu()

    assert verdicts(watched(program)) == []


def test_a_call_whose_one_result_feeds_its_other():
    def program():
        cell = nn.LSTMCell(3, 2).to(XLA)
        hidden, state = cell(randn(1, 3))
        (hidden.sum() + state.square().sum()).backward()
        sync()

    assert_clean(watched(program))


def test_the_gradients_of_a_batch_norm_are_compared_despite_its_running_variance():
    def program():
        nn.BatchNorm1d(3).to(XLA)(randn(4, 3).requires_grad_()).exp().sum().backward()
        sync()

    report = watched(program, ignore=["biased-running-variance"])
    assert_clean(report)
    assert report.coverage.counts["gradients_compared"] == 5


@pytest.mark.skipif(VERSION < (2, 2), reason="older releases cannot differentiate it")
def test_a_fallback_in_the_backward_pass_has_the_forward_line():
    def program():
        x = randn(4, 3).requires_grad_()
        distances = torch.cdist(x.sin(), x * 2)  # here
        distances.sum().backward()
        x.grad.cpu()

    report = watched(program)
    assert_clean(report)
    assert {(mark(note), note.details["op"]) for note in notes(report, "cpu-fallback")} == {
        ("here", "aten::_cdist_backward")
    }


def test_a_gradient_that_is_zero_by_construction():
    def program():
        x = randn(3).requires_grad_()
        (x.sgn() + x).sum().backward()
        x.grad.cpu()

    assert_clean(watched(program))


def test_an_operand_that_reaches_only_one_result_is_repeated_in_float64_too(monkeypatch):
    monkeypatch.setattr("lazyir.numerics.calls.slack", lambda epsilon: epsilon / 1000)
    monkeypatch.setattr("lazyir.numerics.calls._MARGIN", 1e6)

    def program():
        x = randn(3, 2, 4)
        mixed, weights = nn.MultiheadAttention(4, 2).to(XLA)(x, x, x)
        (mixed.square().sum() + weights.square().sum()).backward()
        sync()

    report = watched(program)
    assert report.coverage.counts["gradients_unchecked"] == 0 < report.coverage.counts["gradients_compared"]
