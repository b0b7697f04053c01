"""petapy check"""

import argparse
import logging
from pathlib import Path

from petapy.cli.console import shown_findings
from petapy.cli.model_arguments import (
    add_plugins_argument,
    add_script_arguments,
    add_set_argument,
    read_given,
)

log = logging.getLogger("petapy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .yaml, .params or .lua model")
    add_script_arguments(parser)
    add_set_argument(parser)
    add_plugins_argument(parser)


def main(arguments: argparse.Namespace) -> int:
    from petapy.engine.building import build_model
    from petapy.engine.memory import shortage, state_bytes
    from petapy.modelfile.runs import runs_of
    from petapy.parallel.resources import total_host_memory
    from petapy.storage.space import excess

    with shown_findings() as findings:
        whole = read_given(arguments.model, arguments, findings, runs_commands=arguments.plugins)
        for document in (runs := runs_of(whole)):
            model = build_model(document, findings, runs_plugins=arguments.plugins)
            if model.is_whole and (message := shortage(model, total_host_memory())):
                model.context.settings.warn(f"on this machine alone, {message}")
            if model.is_whole:
                findings.warnings += excess(model.context, state_bytes(model))
    counts = {"layer": len(model.layers), "connection": len(model.connections), "probe": len(model.probes)}
    summary = ", ".join(f"{count} {kind}{'s' * (count != 1)}" for kind, count in counts.items())
    if len(runs) > 1:
        summary += f", in each of {len(runs)} runs"
    log.info(
        "%s is valid%s: %s", arguments.model, "" if model.is_whole else ", as far as it was checked", summary
    )
    return 0
