"""Products, factorisations and distances against the device."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ops.lazy.harness import VERSION, F, agrees, randn, torch, torch_xla, with_gradients

pytestmark = pytest.mark.xla

some = settings(max_examples=5)
TYPES = [torch.float32, torch.bfloat16, torch.float64, torch.int64, torch.int8, torch.complex64]
stacks = st.sampled_from([(), (2,), (2, 1)])
sizes = st.integers(1, 6)


@some
@given(st.sampled_from(TYPES), st.integers(0, 3), st.integers(1, 3), st.sampled_from([(), (1,), (2,), (3, 1)]))
def test_products(dtype, inner, beta, bias_sizes):
    def program(a, b, bias):
        return a @ b, a[0] @ b[0, :, 0], torch.addmm(bias, a[0], b[1]), torch.baddbmm(bias, a, b, beta=beta, alpha=2)

    agrees(program, randn(2, 3, inner, dtype=dtype), randn(2, inner, 2, dtype=dtype), randn(*bias_sizes, dtype=dtype))


@pytest.mark.parametrize("other", [torch.int64, torch.bfloat16, torch.float64])
def test_products_of_mixed_types(other):
    agrees(lambda a, b: (a @ b, b @ a, torch.bmm(a[None], b[None])), randn(2, 2), randn(2, 2, dtype=other))


@pytest.mark.parametrize(
    "equation",
    ["ij,jk->ik", "bij,bkj->bki", "i,j->ji", "ijk->kij", "...ij,...jk->...ik", "ij,ij->", "bhqd,bhkd->bhqk", "ij,j->i"],
)
def test_einsum(equation):
    terms = equation.replace("...", "ab").partition("->")[0].split(",")
    operands = [randn(*(2 + ord(label) % 3 for label in term), seed=seed) for seed, term in enumerate(terms)]
    agrees(with_gradients(lambda *operands: torch.einsum(equation, *operands)), *operands)


@pytest.mark.skipif(VERSION < (2, 5), reason="dot_general is newer")
def test_dot_general_is_fixed_by_distinct_sizes():
    def program(a, b):
        return torch_xla._XLAC._xla_dot_general(a, b, (([2, 0], [0, 3]), ([1], [1])))

    operands = [x.to("xla") for x in (randn(2, 3, 4, 5), randn(4, 3, 6, 2))]
    assert agrees(lambda *_: program(*operands)).verify("bare")


@some
@given(stacks, sizes, st.sampled_from([torch.float32, torch.float64, torch.complex64]), st.booleans())
def test_square_matrices(stack, size, dtype, upper):
    x = randn(*stack, size, size, dtype=dtype)
    agrees(lambda x: (x.inverse(), x.slogdet(), x.logdet()), x, tolerance=2e-3)
    agrees(lambda x: torch.cholesky(x, upper), x @ x.mH + torch.eye(size), tolerance=1e-3)
    agrees(lambda x: torch.linalg.eigh(x, "U" if upper else "L"), x, tolerance=1e-3)


def test_a_matrix_that_is_not_positive_definite():
    agrees(torch.cholesky, torch.tensor([[[4.0, 2], [2, 10]], [[1, 2], [2, 1]]]))


@some
@given(sizes, sizes, st.booleans())
def test_factors_have_the_signs_of_the_device(rows, columns, some):
    agrees(lambda x: (torch.svd(x, some), torch.qr(x, some)), randn(rows, columns), tolerance=1e-3)


@some
@given(stacks, stacks, st.booleans(), st.booleans(), st.booleans())
def test_triangular_solve(left, right, upper, transpose, unit):
    a = randn(*left, 3, 3) + 9 * torch.eye(3)
    agrees(lambda b, a: torch.triangular_solve(b, a, upper, transpose, unit), randn(*right, 3, 2), a)


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, math.inf])
def test_distances(p):
    agrees(lambda a, b: torch.cdist(a, b, p), randn(2, 3, 4).round(), randn(2, 5, 4, seed=1).round())
    agrees(lambda x: F.pdist(x, p), randn(4, 3))
