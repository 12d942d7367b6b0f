"""Writes that reach the wrong tensors, and correct ones that only look as if they might."""

import pytest

from tests.hook.pytorch.harness import FUNCTIONALIZED, XLA, assert_clean, nn, ramp, sync, torch, verdicts, watched

pytestmark = pytest.mark.xla


def test_a_copy_that_is_an_alias_is_blamed_at_the_write():
    def program():
        base = ramp(3, 4)
        flat = base.t().reshape(12)
        flat.mul_(2)  # here
        (base + 1).cpu()

    report = watched(program)
    assert verdicts(report) == [("wrong-alias", "here", "trace")]
    assert "base.t().reshape(12)" in "\n".join(report.findings[0].evidence)


def test_the_parts_of_an_unsafe_split_share_memory_in_eager():
    def program():
        base = ramp(4, 2)
        first, _ = torch.unsafe_split(base, 2)
        base.add_(9)  # here
        first.cpu()

    assert verdicts(watched(program)) == [("wrong-alias", "here", "trace")]


def test_a_write_to_a_gradient_that_overlaps_itself_is_no_wrong_result():
    def program():
        x = ramp(3, 2).requires_grad_()
        (gradient,) = torch.autograd.grad(x.sum(0), x, ramp(2))
        gradient[-1] = 9
        gradient.cpu()

    assert "wrong-result" not in [rule for rule, *_ in verdicts(watched(program))]


def test_an_expanded_view_of_a_lazily_conjugated_result_is_compared():
    assert_clean(watched(lambda: torch.fft.ifft(ramp(3, 4)).expand(2, 3, 4).detach().cpu()))


@pytest.mark.parametrize("read", [repr, torch.Tensor.tolist, torch.Tensor.cpu, lambda x: x.sum().item(), "{}".format])
def test_any_way_of_reading_shows_it(read):
    def program():
        base = ramp(3, 2)
        base.t().contiguous().neg_()  # here
        read(base)

    assert verdicts(watched(program)) == [("wrong-alias", "here", "trace")]


def test_it_is_found_when_the_reader_comes_steps_later():
    def program():
        base = ramp(2, 4)
        base.t().contiguous().add_(1)  # here
        sync()
        sync()
        (base * 3).cpu()

    assert verdicts(watched(program)) == [("wrong-alias", "here", "trace")]


def test_a_wrong_tensor_that_nothing_reads_is_harmless():
    assert_clean(watched(lambda: ramp(2, 5).t().contiguous().add_(1).cpu()))


def test_a_write_to_the_wrong_elements():
    def program():
        base = ramp(12)
        base.as_strided((2, 2), (5, 1), 2).zero_()  # here
        base.cpu()

    assert [verdict[1:] for verdict in verdicts(watched(program))] == [("here", "trace")]


@pytest.mark.parametrize("view", [lambda x: x.t(), lambda x: x[:, 1:], lambda x: x[1:], lambda x: x.t() * 2])
@pytest.mark.parametrize("derived", [lambda x: x, lambda x: x + 1])
def test_a_layout_that_came_from_the_device_is_unchecked_if_eager_has_another(view, derived):
    """The device is then right for some of these views and wrong for others, and no single call shows which."""
    layouts = []

    def program(device=XLA):
        x = view(torch.arange(12.0).view(3, 4).to(device))
        layouts.append((x.stride(), x.storage_offset()))
        if device == XLA:
            derived(x).as_strided(x.shape, *layouts[-1]).cpu()

    report = watched(program)
    program("cpu")
    assert verdicts(report) == []
    assert any("`stride()`" in entry.reason for entry in report.unchecked) == (layouts[0] != layouts[1])


def test_a_layout_that_the_program_spells_out_is():
    def program():
        x = ramp(3, 4)
        x.stride()
        turned = x.t()
        turned.as_strided((4, 3), (1, 4)).cpu()  # here
        turned.stride()
        turned.cpu()

    assert verdicts(watched(program)) == [("wrong-result", "here", "trace")]


def test_weights_that_a_move_unties():
    def program():
        model = nn.ModuleList([nn.Embedding(4, 3), nn.Linear(3, 4, bias=False)])
        model[1].weight = model[0].weight
        model.to(XLA)
        with torch.no_grad():
            model[0].weight.mul_(2)  # here
        model[1](ramp(3)).cpu()

    assert verdicts(watched(program)) == [("untied-weights", "here", "trace")]


def test_correct_writes_through_views():
    def program():
        base = ramp(4, 4)
        rows, corner = base[1:3], base[2:, 2:]
        rows.mul_(2)
        corner.t()[0] = -1.0
        base.detach().diagonal().add_(rows.sum())
        torch.add(corner, 1, out=base[:2, :2])
        [x.cpu() for x in (base, rows, corner)]

    assert_clean(watched(program))


@pytest.mark.skipif(not FUNCTIONALIZED, reason="without functionalization a sync severs views")
def test_correct_views_across_steps():
    def program():
        base = ramp(3, 3)
        row = base[1]
        for _ in range(2):
            row.add_(1)
            sync()
            base.mul_(2)
        row.cpu(), base.cpu()

    assert_clean(watched(program))


def test_a_write_that_overlaps_its_source_is_not_taken_for_rounding():
    def program():
        x = ramp(3, 3)
        x[:, 1:].add_(x[:, :-1])  # here
        x.cpu()

    assert verdicts(watched(program)) == [("wrong-result", "here", "trace")]


@pytest.mark.parametrize("copies_gradients", [False, True])
def test_an_optimizer_from_before_the_move(copies_gradients):
    def program():
        model = nn.Linear(3, 2, bias=False)
        optimizer, on_host = torch.optim.SGD(model.parameters(), 0.1), model.weight
        model.to(XLA)(ramp(3)).sum().backward()
        if copies_gradients:
            on_host.grad = model.weight.grad.cpu()
        optimizer.step()  # here

    assert verdicts(watched(program)) == [("stale-parameter", "here", "trace")] * (not copies_gradients)


@pytest.mark.skipif(not hasattr(torch.utils, "swap_tensors"), reason="older releases do not swap")
def test_a_module_may_swap_its_parameters(monkeypatch):
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    assert_clean(watched(lambda: nn.Linear(3, 2).to(XLA)(ramp(3)).cpu()))


@pytest.mark.parametrize("copy", [torch.t_copy, torch.detach_copy, torch.alias_copy, torch.squeeze_copy])
def test_a_copy_that_a_write_to_its_source_reaches_is_a_wrong_alias(copy):
    seen = []

    def program():
        x = ramp(2)
        y = copy(x)
        x.copy_(ramp(1))
        seen.extend(y.cpu().tolist())

    rules = [rule for rule, _, _ in verdicts(watched(program))]
    assert rules == ["wrong-alias"] * (seen != [1, 2])
