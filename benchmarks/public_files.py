"""Checks petapy against parameter files that PetaVision's users published.

    python benchmarks/public_files.py FOLDER

FOLDER holds params/ and expected.json, which gives each file's groups and what PetaVision makes of it.
Every file must parse. `petapy check` must accept it, unless PetaVision refuses it too and it uses
something retired that has no translation, or has a mistake of its own. No model is run.
"""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from petapy.engine.building import build_model
from petapy.errors import Findings, ModelError, Problem
from petapy.modelfile.params_reader import parse_params
from petapy.modelfile.reading import read_model
from petapy.modelfile.runs import runs_of
from petapy.modelfile.text import read_petavision_text

# No version of PetaVision could run a file with one of these as its author meant it.
OWN_MISTAKE = re.compile(
    "there is no layer named|(channelCode|originalConnName) is required|unknown parameter"
)


def parsing_fault(path: Path, expected: dict[str, Any]) -> str | None:
    findings = Findings()
    # The expected counts include disabled groups.
    text = read_petavision_text(path).replace("disable = true", "disable = false")
    document = parse_params(text, str(path), path.parent, findings)
    groups = Counter(group.keyword for group in document.groups)
    groups.update(ParameterSweep=len(document.sweeps))
    if findings.errors:
        return str(findings.errors[0])
    return None if groups == Counter(expected["groups"]) else f"its groups are {dict(groups)}"


def objections(path: Path) -> list[Problem]:
    """The errors that `petapy check` prints."""
    findings = Findings()
    try:
        for document in runs_of(read_model(path, findings)):
            build_model(document, findings)
    except ModelError as error:
        return error.problems
    return []


def judge(path: Path, expected: dict[str, Any]) -> tuple[str, list[str]]:
    """A verdict, which begins with SHORTFALL if it is one, and its reasons."""
    if fault := parsing_fault(path, expected):
        return "SHORTFALL: does not parse", [fault]
    problems = objections(path)
    reasons = [f"{problem.subject}: {problem.message}" for problem in problems]
    if expected["master_accepts"] or expected.get("master_accepts_with_gpu_flags_off"):
        return "SHORTFALL: only PetaVision accepts it" if problems else "accepted, as by PetaVision", reasons
    if not problems:
        return "accepted, though PetaVision refuses it", []
    used = {group.keyword for group in read_model(path, Findings()).groups}
    if missing := sorted(used.intersection(expected["unknown_keywords"])):
        if unnamed := [keyword for keyword in missing if not any(keyword in reason for reason in reasons)]:
            return "SHORTFALL: a missing keyword is not named", unnamed
        return "refused for a keyword without a successor", missing
    if any("cannot be translated" in reason for reason in reasons):
        return "refused for a retired option that is on", reasons
    if all(map(OWN_MISTAKE.search, reasons)):
        return "refused for a mistake of its own", reasons
    return "SHORTFALL: refused though its names translate", reasons


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    files = json.loads((folder / "expected.json").read_text(encoding="utf-8"))["params"]
    verdicts: Counter[str] = Counter()
    for name, expected in sorted(files.items()):
        verdict, reasons = judge(folder / "params" / name, expected)
        verdicts[verdict] += 1
        if reasons:
            print(f"{name}: {verdict}", *reasons[:8], sep="\n    ")
    print(f"\n{len(files)} files:")
    for verdict, count in verdicts.most_common():
        print(f"{count:4d} {verdict}")
    return int(any(verdict.startswith("SHORTFALL") for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
