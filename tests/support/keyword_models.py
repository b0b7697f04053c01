"""Small models that between them use every keyword: conformance cases, and those of tests/keyword_models."""

import shutil
from functools import cache

from petapy.errors import Findings
from petapy.modelfile.reading import read_model
from tests.support.running import CASES, ROOT, case_settings

_OWN = ROOT / "tests" / "keyword_models"
MODELS = {
    **{
        name: folder / "model.params"
        for name, folder in CASES.items()
        if "runs" not in case_settings(name) and not name.startswith(("params/", "checkpoint/"))
    },
    **{f"own/{path.stem}": path for path in sorted(_OWN.glob("*.yaml"))},
}


@cache
def keywords_of(name):
    return frozenset(group.keyword for group in read_model(MODELS[name], Findings()).groups[1:])


def covering(names=MODELS):
    """A few of the models that still use all their keywords."""
    chosen, missing = [], set().union(*map(keywords_of, names))
    while missing:
        chosen.append(max(names, key=lambda name: len(keywords_of(name) & missing)))
        missing -= keywords_of(chosen[-1])
    return chosen


def copy_model(name, folder):
    """Copy a model with its data, and give its file name."""
    shutil.copytree(MODELS[name].parent, folder, ignore=shutil.ignore_patterns("expected"))
    return MODELS[name].name
