import pytest

from tests.hook.harness import XLA, F, assert_clean, nn, randn, sync, torch, verdicts, watched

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

    assert verdicts(watched(program)) == []
