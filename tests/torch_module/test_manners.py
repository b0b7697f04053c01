"""What PyTorch's users expect of any module."""

import copy
import io
import pickle
import runpy
import subprocess
import sys
import threading

import pytest

from tests.support.running import ENVIRONMENT, ROOT

torch = pytest.importorskip("torch")
modules = pytest.importorskip("petapy.torch")
pytestmark = pytest.mark.slow


def new_layer(**settings):
    return modules.SparseCoding2d(2, 4, **{"patch": (4, 5), "stride": (2, 3), "threshold": 0.6} | settings)


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return new_layer()


@pytest.fixture
def images(layer):
    return torch.randn(2, 2, 8, 7)


def test_petapy_alone_does_not_import_pytorch():
    program = "import sys, petapy; petapy.SparseCoder, petapy.ops, dir(petapy); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], env=ENVIRONMENT, text=True) == "False\n"


def test_copies_give_the_same_code(layer, images):
    code, file, loaded = layer(images), io.BytesIO(), new_layer()
    torch.save(layer.state_dict(), file)
    file.seek(0)
    loaded.load_state_dict(torch.load(file))
    assert list(layer.state_dict()) == ["weight"]
    for other in (loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(other(images), code)


def test_any_layout_and_batch_give_the_same_code(layer, images):
    code = layer(images)
    assert code.is_contiguous()
    assert torch.equal(layer(images[1]), code[1])
    assert torch.equal(layer(images.mT.contiguous().mT), code)
    assert torch.equal(layer(images[:1].expand(3, -1, -1, -1))[2], code[0])
    assert torch.equal(layer.to(memory_format=torch.channels_last)(images), code)
    assert layer(torch.randn(1, 2, 1, 13)).shape == (1, 4, 1, 5)


def test_an_empty_batch_and_a_silent_code_have_zero_gradients(layer, images):
    for signals in (images[:0], 0 * images):
        code = layer(signals.requires_grad_())
        code.sum().backward()
        assert code.shape == (len(signals), 4, 4, 3)
        assert (signals.grad.count_nonzero(), layer.weight.grad.count_nonzero()) == (0, 0)


def test_several_forwards_may_precede_a_backward(layer, images):
    batches = [images, -images, torch.randn(1, 2, 5, 9)]
    apart = sum(torch.autograd.grad(layer(x).square().sum(), layer.weight)[0] for x in batches)
    loss = sum(layer(x).square().sum() for x in batches)
    layer.threshold, layer.tol = 5.0, 0.5
    loss.backward()
    torch.testing.assert_close(layer.weight.grad, apart)


def test_changes_to_the_weight_and_threshold_take_effect(layer, images):
    code = layer(images)
    layer.weight.data.copy_(layer.weight.data.flip(0))
    torch.testing.assert_close(layer(images), code.flip(1), atol=0.1, rtol=0)
    layer.threshold = 100
    assert not layer(images).any()


def test_only_the_input_weight_and_code_are_kept_for_the_backward_pass(layer, images):
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.shape), lambda x: x):
        code = layer(images)
    assert kept == [images.shape, layer.weight.shape, code.shape]


def test_gradients_can_be_turned_off(layer, images):
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not layer(images).requires_grad
    layer.requires_grad_(False)(images.requires_grad_()).sum().backward()
    assert layer.weight.grad is None
    assert images.grad.any()


def test_autocast_and_compile_change_nothing(layer, images):
    def results(module, signals):
        code = module(signals)
        return code, *torch.autograd.grad(code.sum(), layer.weight)

    wanted = results(layer, images.bfloat16().float())
    with torch.autocast("cpu"):
        torch.testing.assert_close(results(layer, images.bfloat16()), wanted)
    compiled = torch.compile(layer, backend="eager")
    torch.testing.assert_close(results(compiled, images.bfloat16().float()), wanted)


def test_forked_workers_encode_after_their_parent_has(layer, images):
    code = layer.requires_grad_(False)(images)
    loader = torch.utils.data.DataLoader(
        [images] * 2, None, collate_fn=layer, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    assert [torch.equal(batch, code) for batch in loader] == [True, True]


def test_it_takes_as_many_threads_as_pytorch(layer, images):
    usual = torch.get_num_threads()
    try:
        for count in (1, 5):
            before = set(threading.enumerate())
            torch.set_num_threads(count)
            layer(images)
            assert len(set(threading.enumerate()) - before) == count - 1
    finally:
        torch.set_num_threads(usual)


def test_unfinished_work_draws_warnings(layer, images):
    layer.tol, layer.max_steps = 1e-4, 2
    with pytest.warns(RuntimeWarning, match="codes had not converged"):
        code = layer(images)
    with pytest.warns(RuntimeWarning, match="gradients had not converged"):
        code.sum().backward()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda layer, x: layer.double()(x.double()), "computes in float32, but the weight is torch.float64"),
        (lambda layer, x: layer(x.byte()), "the input is torch.uint8"),
        (lambda layer, x: layer(x.numpy()), "must be a tensor"),
        (
            lambda layer, x: layer(x.movedim(1, -1)),
            r"shape \(\[batch,\] 2, height, width\), not \(2, 8, 7, 2\)",
        ),
        (lambda layer, x: layer(x[0, 0]), "must have the shape"),
        (lambda layer, x: layer(x.to("meta")), "is on meta, but the weight is on cpu"),
        (lambda layer, x: layer(x * torch.nan), "finite"),
        (lambda layer, x: layer.decode(layer(x), size=20), r"has a code of \(10, 7\), not \(4, 3\)"),
        (lambda layer, x: new_layer(patch=(3, 3, 3)), r"patch must be .* \(height, width\)"),
        (lambda layer, x: new_layer(stride=5), "would leave gaps"),
        (lambda layer, x: new_layer(threshold=0), "threshold must be finite and above 0"),
    ],
)
def test_a_mistake_is_named(layer, images, mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(layer, images)


def test_the_example_learns_better_features_than_it_starts_with(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["torch_classifier.py", str(tmp_path / "figure.png")])
    names = runpy.run_path(str(ROOT / "examples/torch_classifier.py"), run_name="__main__")
    assert names["trained"][-1] > max(0.9, names["frozen"][-1] + 0.02)
    assert (tmp_path / "figure.png").exists()
