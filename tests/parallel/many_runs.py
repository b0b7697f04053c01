"""Run under mpiexec with a JSON list of (folder, arguments): starting ranks once is far quicker than once a run."""

import contextlib
import json
import sys
from pathlib import Path

from petapy.cli.main import main

for folder, words in json.loads(Path(sys.argv[1]).read_text()):
    with contextlib.chdir(folder):
        if main(words):
            sys.exit(f"failed in {folder}")
