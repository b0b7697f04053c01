"""Applies ``--sweep NAME=a,b``: a run for each combination of values, as though --set had given them."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from petapy.errors import Findings
from petapy.modelfile.document import SWEEP_LOCATION, Document, Entry, Sweep
from petapy.modelfile.overrides import override_nodes
from petapy.modelfile.sweeps import MAX_RUNS, check_sweeps, collapse, expand
from petapy.modelfile.text import fatal
from petapy.modelfile.yaml_nodes import Node
from petapy.modelfile.yaml_reader import MAX_VAR_SWEEP_RUNS, VAR_PREFIX
from petapy.modelfile.yaml_values import Vars


def swept_over(
    grid: Mapping[str, Sequence[str]], read: Callable[[dict[str, Node]], Document], findings: Findings
) -> Document:
    """The last name changes fastest, and the model's own sweep, if it has one, faster still."""
    if (count := math.prod(map(len, grid.values()))) > MAX_VAR_SWEEP_RUNS:
        raise fatal(
            SWEEP_LOCATION, f"the grid has {count:,} points, but at most {MAX_VAR_SWEEP_RUNS:,} are allowed"
        )
    runs: list[Document] = []
    for values in itertools.product(*grid.values()):
        document = read(override_nodes(dict(zip(grid, values, strict=True)), findings, SWEEP_LOCATION))
        check_sweeps(document, findings)
        if findings.errors:
            return document
        runs += expand(document)
        if len(runs) > MAX_RUNS:
            raise fatal(SWEEP_LOCATION, f"with the model's own sweep, there are over {MAX_RUNS:,} runs")
    swept_vars = {name.removeprefix(VAR_PREFIX) for name in grid if name.startswith(VAR_PREFIX)}
    variables, used_vars = Vars(document.var_nodes), set[str]()

    def is_swept(entry: Entry) -> bool:
        used = swept_vars & variables.used_by(entry.formula) if entry.formula else set()
        used_vars.update(used)
        return bool(used) or entry.location == SWEEP_LOCATION

    declared = [
        (group.name, name) for group in document.groups for name, x in group.entries.items() if is_swept(x)
    ]
    declared += [(sweep.group, sweep.parameter) for sweep in document.sweeps]
    is_used_by_own_sweep = bool(document.sweeps)
    for name in sorted(swept_vars - used_vars) if not is_used_by_own_sweep else ():
        findings.error(
            SWEEP_LOCATION, VAR_PREFIX + name, "no parameter uses this var, so its runs would be the same"
        )
    if not findings.errors:
        document.sweeps = [Sweep(group, name, (), SWEEP_LOCATION) for group, name in declared]
        collapse(runs, document, findings)
    return document
