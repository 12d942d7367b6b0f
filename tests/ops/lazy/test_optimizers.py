"""The fused nodes of mixed-precision training, and non-maximum suppression, against the device."""

import math

import pytest

from tests.ops.lazy.harness import VERSION, agrees, randn, torch, torch_xla

pytestmark = pytest.mark.xla

overflows = pytest.mark.parametrize("found_inf", [0.0, 1.0])


def two_steps(name, **options):
    def program(param, grad, found_inf):
        from torch_xla.amp import syncfree

        param.grad = grad
        optimizer = getattr(syncfree, name)([param], lr=0.3, **options)
        for flag in (torch.zeros_like(found_inf), found_inf):
            optimizer.step(found_inf=flag)
        return param

    return program


@overflows
@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": 0.9, "dampening": 0.2, "maximize": True}, {"momentum": 0.5, "nesterov": True, "weight_decay": 2}],
)
def test_sgd(options, found_inf):
    told = {"xla::sgd_optimizer_step": {"nesterov": str(options.get("nesterov", False))}}
    agrees(two_steps("SGD", **options), randn(3), randn(3, seed=1), torch.tensor(found_inf), unprinted=told)


@overflows
@pytest.mark.parametrize(("name", "amsgrad"), [("Adam", False), ("Adam", True), ("AdamW", False)])
def test_adam(name, amsgrad, found_inf):
    told = {"xla::adam_optimizer_step": {"amsgrad": str(amsgrad), "use_adamw": str(name == "AdamW")}}
    program = two_steps(name, amsgrad=amsgrad, weight_decay=2, betas=(0.5, 0.2))
    agrees(program, randn(3), randn(3, seed=1), torch.tensor(found_inf), unprinted=told)


@pytest.mark.parametrize("value", [1.0, math.inf])
@pytest.mark.parametrize("good_steps", [3, 1999])
def test_loss_scaling(value, good_steps):
    def program(grad, found_inf, scale, good_steps):
        torch._amp_foreach_non_finite_check_and_unscale_([grad], found_inf, 1 / scale)
        torch._amp_update_scale_(scale, good_steps, found_inf, 2.0, 0.5, 2000)
        return grad, found_inf, scale, good_steps

    steps = torch.tensor(good_steps, dtype=torch.int32)
    agrees(program, torch.tensor([value, 2]), torch.tensor(0.0), torch.tensor(8.0), steps)


@pytest.mark.parametrize("threshold", [0.05, 0.3])
def test_nms(threshold):
    def program(boxes, scores):
        if boxes.device.type == "cpu":
            raise RuntimeError("eager has no such op")
        if VERSION < (2, 4):
            limits = [torch.tensor(limit).to(boxes.device) for limit in (-1.0, threshold)]
            return torch_xla._XLAC._xla_nms(boxes, scores, *limits, 6)
        return pytest.importorskip("torchvision").ops.nms(boxes, scores, threshold)

    corners = randn(9, 2)
    agrees(program, torch.cat([corners, corners + 3], 1), randn(9, seed=1))
