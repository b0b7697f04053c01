"""`petapy.load`: from a model to a column that is ready to step."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from petapy.api.arguments import parameter_changes, require_dictionary, whole_number
from petapy.api.column import HyPerCol
from petapy.api.members import feed_layer
from petapy.api.model import Model, contents_of, keyword_of
from petapy.backends.choice import BackendChoice
from petapy.core.component import Component
from petapy.engine.launch import launch
from petapy.engine.options import RunOptions
from petapy.engine.simulation import Simulation
from petapy.errors import Findings
from petapy.modelfile.document import Document
from petapy.modelfile.overrides import apply_overrides, override_nodes
from petapy.modelfile.reading import read_model
from petapy.modelfile.yaml_values import Vars
from petapy.parallel.joining import join_world
from petapy.parallel.world import World
from petapy.paths import user_path

PathLike = str | os.PathLike[str]


def load(
    model: PathLike | Model,
    *,
    set: Mapping[str, object] | None = None,
    feed: Mapping[str, Any] | None = None,
    backend: str = "auto",
    threads: int | None = None,
    device: int | None = None,
    output: PathLike | bool | None = None,
    restart: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    keywords: Iterable[type[Component]] = (),
    mpi: bool = False,
    script_arguments: Sequence[object] = (),
) -> HyPerCol:
    """Check a model, take its memory and set its state of time 0, or that of a checkpoint.

    Args:
        model: a .yaml, .params or .lua file, or a `Model`.
        set: parameters to change, such as {"V1.VThresh": 0.4} or {"vars.period": 100}.
        feed: data for input layers, by name. After a restart they go on from where they were.
        backend: where to compute: "auto", "cpu", "cuda", "numpy" or "cuda-emulated".
        threads: the number of threads. By default, one for each core that the process may use.
        device: the number of the GPU.
        output: a folder, or True for the model's outputPath. By default nothing is written.
        restart: a checkpoint to go on from.
        resume: go on from the latest checkpoint in the output, if there is one.
        overwrite: delete an earlier run in the output. Otherwise it is moved to `earlier` there.
        keywords: your own classes, if the model file uses them and names no plugin.
        mpi: share the model among the ranks of an MPI job. Every rank must then make the same calls.
        script_arguments: arguments for a Lua model.
    """
    set = None if set is None else parameter_changes(set)
    _check_arguments(model, feed, output, restart, resume)
    if isinstance(script_arguments, str) or (script_arguments and isinstance(model, Model)):
        raise TypeError("script_arguments must be a list, and is only for a Lua model")
    world = join_world() if mpi else World()
    classes = {keyword_of(kind): kind for kind in keywords}
    choice = BackendChoice(
        backend,
        world.cores() if threads is None else whole_number("threads", threads, 1),
        None if device is None else whole_number("device", device, 0),
        world.local_rank,
    )
    if isinstance(model, Model):
        classes |= contents_of(model, Findings())[1]

    def read(findings: Findings) -> Document:
        if not isinstance(model, Model):
            return read_model(user_path(model), findings, set, script_arguments=[*map(str, script_arguments)])
        document, _ = contents_of(model, findings)
        apply_overrides(document, override_nodes(set or {}, findings), Vars({}), findings)
        return document

    def prepare(simulation: Simulation) -> None:
        for name, data in (feed or {}).items():
            feed_layer(simulation[name], data)

    options = RunOptions(
        backend=choice,
        writes_output=bool(output),
        output=None if isinstance(output, bool | None) else str(user_path(output).absolute()),
        restart=user_path(restart).absolute() if restart else "latest if any" if resume else None,
        overwrite=overwrite,
        world=world,
        extra_keywords=classes,
        is_steered=True,
    )
    return HyPerCol(launch(read, options, prepare))


def _check_arguments(model: Any, feed: Any, output: Any, restart: Any, resume: bool) -> None:
    if not isinstance(model, str | os.PathLike | Model):
        raise TypeError(
            f"load takes the path of a model file or a petapy.Model, not a {type(model).__name__}"
        )
    if feed is not None:
        require_dictionary("feed", feed, '"Input": images')
    if not isinstance(output, str | os.PathLike | bool | None) or output == "":
        raise TypeError(f"output must be a folder, or True for the model's outputPath, not {output!r}")
    if not isinstance(restart, str | os.PathLike | None) or restart == "":
        raise TypeError(
            f"restart must be a checkpoint's folder, not {restart!r}. For the latest, use resume=True"
        )
    if restart and resume:
        raise ValueError("give either restart or resume, not both")
