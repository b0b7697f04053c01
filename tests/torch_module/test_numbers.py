"""Codes and gradients against a plain LCA."""

import numpy as np
import pytest

from tests.torch_module import plain

torch = pytest.importorskip("torch")
modules = pytest.importorskip("petapy.torch")
pytestmark = pytest.mark.slow

# The size, patch and stride, and how far before the input the first feature begins.
GEOMETRIES = {
    "1-D": ((23,), (7,), (2,), (3,)),
    "2-D": ((8, 7), (4, 5), (2, 3), (1, 2)),
    "3-D": ((5, 4, 4), (3, 2, 4), (2, 1, 2), (1, 0, 1)),
}


def problem(name, positive, tol=1e-4):
    size, patch, stride, offset = GEOMETRIES[name]
    torch.manual_seed(0)
    layer = getattr(modules, f"SparseCoding{len(size)}d")(
        2, 4, patch, stride, 0.6, positive=positive, tol=tol
    )
    with torch.no_grad():
        layer.weight[0] *= 1.5

    def reference(signals, weight):
        return plain.lca(signals, weight, stride, offset, 0.6, positive)

    return layer, torch.randn(2, 2, *size, requires_grad=True), reference


def exact(tensor):
    return tensor.detach().double().numpy()


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_codes_are_those_on_which_an_lca_settles(name, positive):
    layer, signals, reference = problem(name, positive)
    wanted = reference(exact(signals), exact(layer.weight))
    assert 0.05 < np.mean(wanted != 0) < 0.7
    np.testing.assert_allclose(exact(layer(signals)), wanted, atol=2e-3)


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_gradients_agree_with_finite_differences(name, positive):
    layer, signals, reference = problem(name, positive)
    code = layer(signals)
    pull = torch.randn_like(code)
    code.backward(pull)
    for varied in (signals, layer.weight) * 2:
        nudge = 1e-6 * exact(torch.randn_like(varied))
        above, below = (
            reference(*(exact(x) + (sign * nudge if x is varied else 0) for x in (signals, layer.weight)))
            for sign in (1, -1)
        )
        wanted = np.sum((above - below) / 2 * exact(pull))
        typical = 1e-6 * varied.grad.norm().item()
        assert np.sum(exact(varied.grad) * nudge) == pytest.approx(wanted, abs=2e-3 * typical)


def gradients(layer, signals, factor=1.0):
    code = layer(signals)
    pull = torch.randn(code.shape, generator=torch.Generator().manual_seed(1))
    return torch.autograd.grad(code, (signals, layer.weight), factor * pull)


def test_gradients_at_the_default_tolerance_are_near_the_exact_ones():
    wanted = gradients(*problem("2-D", True)[:2])
    for rough, fine in zip(gradients(*problem("2-D", True, tol=0.05)[:2]), wanted, strict=True):
        assert (rough - fine).norm() < 0.2 * fine.norm()


@pytest.mark.parametrize("factor", [0.0, 1e-30, 1e30])
def test_gradients_scale_with_the_loss(factor):
    layer, signals, _ = problem("2-D", True)
    for scaled, usual in zip(gradients(layer, signals, factor), gradients(layer, signals), strict=True):
        np.testing.assert_allclose(exact(scaled), factor * exact(usual), atol=5e-3 * factor)


def test_an_infinite_gradient_is_passed_on_for_a_loss_scaler_to_see():
    layer, signals, _ = problem("2-D", True)
    assert not any(gradient.isfinite().all() for gradient in gradients(layer, signals, np.inf))


@pytest.mark.parametrize("tol", [0.05, 1e-4])
def test_gradients_stay_finite_where_active_features_are_dependent(tol):
    torch.manual_seed(0)
    layer = modules.SparseCoding2d(1, 24, patch=3, stride=1, threshold=0.02, positive=False, tol=tol)
    layer.max_steps = 50_000
    with torch.no_grad():
        layer.weight[12:], layer.weight[0] = layer.weight[:12], 0
    signals = torch.randn(2, 1, 6, 6, requires_grad=True)
    assert layer(signals).count_nonzero() > signals.numel()
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients(layer, signals))


@pytest.mark.parametrize("name", GEOMETRIES)
def test_decode_sums_the_features(name):
    layer, signals, _ = problem(name, True)
    size, _, stride, offset = GEOMETRIES[name]
    features, shape = plain.matrix(exact(layer.weight), size, stride, offset)
    code = torch.randn(2, *shape)
    wanted = (exact(code).reshape(2, -1) @ features.T).reshape(signals.shape)
    np.testing.assert_allclose(exact(layer.decode(code, size)), wanted, atol=1e-5)
    assert layer.decode(code[0]).shape == (2, *np.multiply(shape[1:], stride))
