"""Large values are compared while the interpreter goes on, and are not copied where that can be spared."""

import numpy as np
import pytest

from tests.hook.harness import XLA, F, assert_clean, nn, randn, sync, torch, verdicts, watched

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
    from lazyir.hook.checks.gradients import check_gradients

    unchanged = []

    def checking(gradients, *rest):
        pins = [*gradients.incoming.values(), *gradients.derivative.forward.call.before.values()]
        earlier = [pin.value.copy() for pin in pins]
        check_gradients(gradients, *rest)
        unchanged.append(all(map(np.array_equal, earlier, (pin.value for pin in pins))))

    def program():
        table = randn(SIDE, SIDE).requires_grad_()
        rows = F.embedding(torch.arange(0, SIDE, 2).to(XLA), table, max_norm=1.0)
        (rows + rows).relu_().square().sum().backward()
        table.grad.cpu()

    monkeypatch.setattr("lazyir.hook.checks.settle.check_gradients", checking)
    assert verdicts(watched(program)) == []
    assert unchanged == [True] * 5


@pytest.mark.parametrize("place", [0, 1, 12_345, SIDE * SIDE - 1])
def test_one_wrong_element_is_seen_wherever_it_is(place):
    from lazyir.hook.checks.tolerance import close

    expected = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    actual = expected.copy()
    assert close(actual, expected, 1e-6)
    actual.flat[place] += 0.01
    assert not close(actual, expected, 1e-6) and not close(actual, expected, 0)


def test_one_memory_in_two_arrangements_is_not_the_same():
    from lazyir.hook.checks.tolerance import close

    values = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    values[0, 0] = np.nan
    assert close(values, values[:], 0) and close(values, values.copy(), 0)
    assert not close(values, values.T, 1e-6)
    assert not close(values, values.view(np.int32), 1e-6)


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize(("value", "kept"), [(1e39, np.inf), (-1e39, -np.inf), (1e-50, 0), (1e-40, 1e-40), (0.1, 0.1)])
def test_the_finer_run_has_the_digits_of_float64_and_the_range_of_float32(size, value, kept):
    from lazyir.hook.checks.jitter import _in_single_range

    values = np.full(size, 1 / 3)
    values[size // 2] = value
    with np.errstate(all="ignore"):
        bounded = _in_single_range(values)
    values[size // 2] = kept
    assert bounded.dtype == np.float64 and np.array_equal(bounded, values)
