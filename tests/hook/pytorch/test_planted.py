"""Faults that are planted in torch-xla's kernels, and so do not depend on its own staying unfixed."""

from contextlib import contextmanager

import pytest

from tests.hook.pytorch.harness import XLA, F, assert_clean, codes, nn, notes, on_device, sync, torch, verdicts, watched

pytestmark = [pytest.mark.xla, pytest.mark.skipif(not hasattr(torch.library, "get_kernel"), reason="needs torch 2.9")]

VALUES = torch.randn(6, 8, generator=torch.Generator().manual_seed(1))


@contextmanager
def planted(kernel, fault):
    name, _, overload = kernel.partition(".")
    original = torch.library.get_kernel(getattr(getattr(torch.ops.aten, name), overload or "default"), "XLA")
    library = torch.library.Library("aten", "IMPL")

    def wrong(keys, *args, **kwargs):
        return fault(original.call_boxed(keys, *args, **kwargs), *args)

    library.impl(kernel, wrong, "XLA", with_keyset=True, allow_override=True)
    try:
        yield
    finally:
        library._destroy()


def differentiated(call, values):
    def program():
        x = values.to(XLA).requires_grad_()
        y = call(x)
        y.backward(torch.linspace(1, 2, y.numel()).reshape(y.shape).to(y.dtype).to(XLA))
        sync()

    return watched(program)


def rules(report):
    return [rule for rule, _, _ in verdicts(report)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_result_that_is_wiped_out_is_lost_precision(dtype):
    with planted("sigmoid", lambda y, _: (y + 1e8) - 1e8):
        assert rules(differentiated(torch.sigmoid, VALUES.to(dtype))) == ["lost-precision"]


def test_a_detour_through_a_narrower_type_is_lost_precision():
    with planted("tanh", lambda y, _: y.bfloat16().float()):
        assert rules(differentiated(torch.tanh, VALUES)) == ["lost-precision"]


@pytest.mark.parametrize("values", [VALUES.bfloat16(), VALUES.masked_fill(VALUES < -1, -1e4)], ids=["bf16", "masked"])
def test_a_softmax_gradient_that_is_a_quarter_off(values):
    with planted("_softmax_backward_data", lambda y, *_: y * 1.25):
        assert rules(differentiated(lambda x: x.softmax(1), values)) == ["wrong-gradient"]


def last_of_equals(result, x, *_):
    return result[0], x.shape[-1] - 1 - x.flip(-1).argmax(-1, keepdim=True)


def test_another_of_several_equal_elements_is_valid_and_its_gradient_is_compared():
    with planted("topk", last_of_equals):
        assert_clean(differentiated(lambda x: x.topk(1).values, VALUES.sign()))
        with planted("scatter.src", lambda y, *_: y * 2):
            assert rules(differentiated(lambda x: x.topk(1).values, VALUES.sign())) == ["wrong-gradient"]


def test_an_index_of_a_smaller_element_is_wrong():
    with planted("topk", lambda result, *_: (result[0], result[1] * 0)):
        assert rules(differentiated(lambda x: x.topk(1).values, VALUES.sign())) == ["wrong-result"]


def test_a_stable_sort_has_no_choice():
    with planted("sort.stable", lambda result, *_: (result[0], result[1].flip(0))):
        assert rules(watched(lambda: on_device([1.0, 1.0]).sort(stable=True).indices.cpu())) == ["wrong-result"]


def test_factors_with_other_signs_are_valid_and_their_gradient_is_compared():
    def vectors():
        return differentiated(lambda x: torch.linalg.eigh(x + x.t()).eigenvectors, VALUES[:4, :4])

    with planted("_linalg_eigh", lambda result, *_: (result[0], result[1] * on_device([1.0, -1, -1, 1]))):
        assert_clean(vectors())
    with planted("_linalg_eigh", lambda result, *_: (result[0], result[1].flip(1))):
        assert rules(vectors()) == ["wrong-result"]


def test_the_tails_of_gelu_in_bfloat16_are_only_a_note():
    report = differentiated(F.gelu, (torch.randn(4000, generator=torch.Generator().manual_seed(0)) * 2 - 1).bfloat16())
    assert (verdicts(report), codes(report)) == ([], set())
    assert notes(report, "lost-precision")


@pytest.mark.parametrize("place", [0, 99_999])
def test_one_wrong_element_of_a_large_tensor(place):
    spoiled = torch.ones(100_000).index_fill(0, torch.tensor(place), 1.01)
    with planted("tanh", lambda y, _: y * spoiled.to(XLA)):
        (finding,) = differentiated(torch.tanh, torch.rand(100_000) + 1).findings
    assert (finding.rule, finding.details["index"], finding.details["count"]) == ("wrong-result", [place], 1)


def test_a_rule_about_the_running_variance_does_not_explain_a_wrong_output():
    def program():
        y = nn.BatchNorm1d(8).to(XLA)(VALUES.to(XLA))
        sync()
        return y

    with planted("native_batch_norm", lambda results, *_: (results[0] * 1.02, *results[1:])):
        report = watched(program)
    assert [x.details.get("known_cause") for x in report.findings if x.rule == "wrong-result"] == [None]
