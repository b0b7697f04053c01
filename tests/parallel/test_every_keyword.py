"""Every keyword gives on several ranks the bytes of one process by batch or by neuron, and its numbers by space."""

import numpy as np
import pytest

from petapy.engine.building import build_model
from petapy.engine.keywords import built_in_keywords
from petapy.errors import Findings
from petapy.modelfile.reading import read_model
from tests.support.keyword_models import MODELS, copy_model, covering, keywords_of
from tests.support.running import contents, differing, mismatch, petapy, petapy_jobs, sets

LAYOUTS = {
    "batch": (2, 1, 1),
    "rows": (1, 2, 1),
    "columns": (1, 1, 2),
    "mixed": (2, 2, 2),
    "neurons": (1, 1, 1, 2),
}
# Models that cannot be enlarged in batch, rows or columns, since their files or lists have one size.
OF_ONE_SIZE = (
    {"core/input_pvp_dense", "inputs/batch_specified", "inputs/batch_start_index"},
    {"core/layer_geometry", "core/layer_mirror", "learning/arbors", "learning/momentum_from_file"},
    {
        "connections/file_compressed",
        "core/conn_arbors",
        "core/conn_nonshared_one_to_one",
        "core/conn_nonshared_scales",
        "core/conn_normalize_l2",
        "core/conn_post_perspective",
        "core/conn_transpose_nonshared",
        "core/layer_delay_ring",
        "core/layer_init_from_file",
        "core/layer_mirror",
        "core/layer_trigger_reset",
        "layers/adaptive_time_scale",
        "layers/clone_v",
    },
)


def divisible(layout):
    excluded = [names for names, ranks in zip(OF_ONE_SIZE, LAYOUTS[layout][:3], strict=True) if ranks > 1]
    return [name for name in MODELS if name not in set().union(*excluded)]


def enlarged(name, layout):
    """Settings that make a model divisible by the layout."""
    findings = Findings()
    model = build_model(read_model(MODELS[name], findings), findings)
    settings, sizes = (
        model.context.settings,
        [layer.size for layer in model.layers if not layer.broadcastFlag],
    )
    batch_width, rows, columns = layout[:3]
    wider = {
        "nbatch": batch_width if settings.nbatch % batch_width else 1,
        "ny": rows if any(size[0] % rows for size in sizes) else 1,
        "nx": columns if any(size[1] % columns for size in sizes) else 1,
    }
    return sets(**{f"column__{key}": getattr(settings, key) * factor for key, factor in wider.items()})


def run_both_ways(names, layout, backend, folder):
    jobs = []
    flags = [
        word
        for pair in zip(["-batchwidth", "-rows", "-columns", "-neuronwidth"], map(str, layout), strict=False)
        for word in pair
    ]
    for name in names:
        alone, split = folder / "alone" / name, folder / "split" / name
        words = ["run", copy_model(name, alone), "--backend", backend, "-t", "1", *enlarged(name, layout)]
        assert petapy(alone, *words) == 0, f"{name} fails in one process"
        copy_model(name, split)
        jobs.append((str(split), words + flags))
    petapy_jobs(folder, jobs, np.prod(layout))


def number_mismatches(split, alone):
    assert contents(split).keys() == contents(alone).keys()
    # Sums differ in their last bits between layouts. The .txt twins of the .bin files are compared instead.
    files = [name for name in contents(alone) if not name.endswith((".bin", ".json"))]
    files = [name for name in differing(split, alone) if name in files and "_FileStream" not in name]
    return [f"{name}: {problem}" for name in files if (problem := mismatch(split / name, alone / name))]


def check(names, layout, backend, folder):
    run_both_ways(names, LAYOUTS[layout], backend, folder)
    compare = differing if layout in ("batch", "neurons") else number_mismatches
    problems = {name: compare(folder / "split" / name, folder / "alone" / name) for name in names}
    assert {name: found for name, found in problems.items() if found} == {}
    used = set().union(*map(keywords_of, names))
    assert built_in_keywords().keys() - used <= {"ArrayLayer"}


@pytest.mark.mpi
@pytest.mark.parametrize("layout", ["batch", "rows", "columns", "neurons"])
def test_all_models_on_two_ranks(layout, tmp_path):
    check(divisible(layout), layout, "cpu", tmp_path)


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("layout", "backend"), [("mixed", "numpy"), ("batch", "cuda-emulated"), ("columns", "cuda-emulated")]
)
def test_a_model_of_each_keyword_on_the_other_back_ends(layout, backend, tmp_path):
    check(covering(divisible(layout)), layout, backend, tmp_path)
