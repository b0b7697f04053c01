"""Every code block of the manual runs, page by page, in a scratch folder.

A block whose first line is a comment with a file name is saved under it. Saved models and all YAML blocks must
pass `petapy check`. A block that follows `<!-- not run: why -->` needs something that a test machine lacks.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.running import ENVIRONMENT, ROOT, petapy

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: .+ -->\n)?^```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
FILE_NAME = re.compile(r"(?:#|//|--) ([\w./-]+\.\w+)\n")
# The code blocks of an earlier release's manual, which must keep working. They are never edited.
RELEASED = sorted(Path(__file__).parent.glob("release_*/*.md"))
WITH_CODE = [page for page in [*PAGES, *RELEASED] if BLOCK.search(page.read_text())]


def shell_environment(folder):
    folder.mkdir()
    (folder / "petapy").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m petapy "$@"\n')
    (folder / "petapy").chmod(0o755)
    return {
        **ENVIRONMENT,
        "PATH": os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]]),
    }


@pytest.mark.parametrize(
    "page", WITH_CODE, ids=lambda page: f"{page.parent.name}/{page.stem}" if page in RELEASED else page.stem
)
def test_code_blocks_run(page, tmp_path):
    if page.name == "torch.md":
        pytest.importorskip("torch")
    work, environment = tmp_path / "work", shell_environment(tmp_path / "bin")
    names = {"__name__": "__main__"}
    shutil.copytree(ROOT / "configs/data/photos128", work / "photos")
    for name in ("examples", "benchmarks", "configs"):
        (work / name).symlink_to(ROOT / name)
    for excuse, language, code in BLOCK.findall(page.read_text()):
        if excuse or language == "text":
            continue
        if saved := FILE_NAME.match(code):
            (work / saved[1]).write_text(code)
            if saved[1].endswith((".yaml", ".params", ".lua")):
                assert petapy(work, "check", saved[1], "--plugins") == 0
        elif language == "python":
            with contextlib.chdir(work):
                exec(compile(code, page.name, "exec"), names)
        elif language == "yaml":
            (work / "unnamed.yaml").write_text(code)
            assert petapy(work, "check", "unnamed.yaml", "--plugins") == 0, code
        else:
            assert language in ("sh", "bash"), f"a block in {language!r} is neither run nor saved"
            done = subprocess.run(
                ["bash", "-ec", code], cwd=work, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
