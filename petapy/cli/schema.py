"""petapy schema"""

import argparse
import json
from pathlib import Path

from petapy.errors import Findings
from petapy.paths import user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugins", type=Path, metavar="MODEL", help="run this model's plugins, and add their keywords"
    )


def main(arguments: argparse.Namespace) -> int:
    from petapy.engine.keywords import built_in_keywords, plugin_keywords
    from petapy.modelfile.reading import read_model
    from petapy.reference.json_schema import json_schema

    keywords = dict(built_in_keywords())
    if arguments.plugins:
        findings = Findings()
        keywords |= plugin_keywords(read_model(user_path(arguments.plugins), findings), findings)
        findings.raise_errors()
    print(json.dumps(json_schema(keywords), indent=1))
    return 0
