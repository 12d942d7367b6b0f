"""Large values are compared while the interpreter goes on, and are not copied where that can be spared."""

import numpy as np
import pytest

from tests.hook.pytorch.harness import XLA, F, assert_clean, nn, randn, sync, torch, verdicts, watched

pytestmark = pytest.mark.xla

SIDE = 600


def test_training_is_quiet():
    def program():
        model = nn.Sequential(nn.Linear(SIDE, SIDE), nn.LayerNorm(SIDE), nn.Tanh(), nn.Dropout(0.1)).to(XLA)
        optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
        for _ in range(2):
            optimizer.zero_grad()
            hidden = model(randn(SIDE, SIDE))
            (hidden + hidden.t()).view(-1).square().mean().backward()
            optimizer.step()
            sync()

    assert_clean(watched(program, every=1))


def test_faults_are_found_in_order():
    def program():
        x = randn(SIDE, SIDE).requires_grad_()
        first = F.elu(x * 2)  # first
        second = F.elu(first.view(-1).tanh() - 1)  # second
        second.square().sum().backward()
        x.grad.cpu()

    assert verdicts(watched(program)) == [("wrong-gradient", "second", "trace"), ("wrong-gradient", "first", "trace")]


def test_differentiating_a_call_leaves_the_values_that_the_interpreter_shares(monkeypatch):
    """With `max_norm`, a lookup shrinks rows of its table."""
    from lazyir.hook.pytorch.eager.gradients import GradientCheck

    unchanged, compare = [], GradientCheck.compare

    def checking(check):
        earlier = [operand.value.copy() for operand in check._operands]
        mismatch = compare(check)
        unchanged.append(all(map(np.array_equal, earlier, (operand.value for operand in check._operands))))
        return mismatch

    def program():
        table = randn(SIDE, SIDE).requires_grad_()
        rows = F.embedding(torch.arange(0, SIDE, 2).to(XLA), table, max_norm=1.0)
        (rows + rows).relu_().square().sum().backward()
        table.grad.cpu()

    monkeypatch.setattr(GradientCheck, "compare", checking)
    assert verdicts(watched(program)) == []
    assert unchanged == [True] * 5
