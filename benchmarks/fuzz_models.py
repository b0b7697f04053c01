"""Feeds damaged model files to the readers. Only a ModelError may come out, and quickly.

    python benchmarks/fuzz_models.py --minutes 10 tests/conformance

The samples are the .params and .yaml files under the given folders. A failing input is saved.
"""

import argparse
import random
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path

from petapy.errors import Findings, ModelError
from petapy.modelfile.reading import read_model
from petapy.modelfile.sweeps import expand
from petapy.modelfile.writers import params_text
from petapy.modelfile.yaml_writer import yaml_text

SLOW_SECONDS = 2
FRAGMENTS = [
    *b'{ } [ ] ; = , : @ " / /* */ // #include NULL true -infinity 1e999 0.0. -0 . ! \\ "" [1,2] "a"'.split(),
    *b"ParameterSweep disable HyPerCol Movie KernelConn ImagePvp numSteps dtAdaptFlag triggerFlag".split(),
    *b"${ ${x} ${1/0} &a *a <<: --- - ? | > ' !!set % sweeps: order: vars: type: name:".split(),
    *(b"\n", b"\r", b"\t", b"\x00", b"\xff", b"\xef\xbb\xbf", b"\xe2\x80\xa8", b"9" * 5000),
]


def damage(sample: bytes, generator: random.Random) -> bytes:
    pieces = re.findall(rb'"[^"\n]*"|[\w.+-]+|\s+|.', sample) or [b""]
    for _ in range(generator.choice([1, 1, 2, 4, 16])):
        here = generator.randrange(len(pieces))
        match generator.randrange(7):
            case 0:
                pieces[here] = b""
            case 1:
                pieces[here] = generator.choice(FRAGMENTS)
            case 2:
                pieces[here] += generator.choice(FRAGMENTS) * generator.choice([1, 1, 1, 50])
            case 3:
                pieces[here] = generator.choice(pieces)
            case 4:
                pieces[here] = generator.randbytes(generator.randint(1, 3))
            case 5:
                pieces[here:here] = pieces[generator.randrange(len(pieces)) :][:40]
            case 6:
                del pieces[here + 1 : here + generator.choice([5, 50, len(pieces)])]
    return b"".join(pieces)


def is_accepted(path: Path) -> bool:
    """Read a file. One without mistakes must also survive being written in both formats."""
    findings = Findings()
    try:
        document = read_model(path, findings)
        findings.raise_errors()
    except ModelError as error:
        str(error).encode()
        return False
    for run in expand(document):
        params_text(run.groups).encode()
    yaml_text(document).encode()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = [path for folder in arguments.folders for path in sorted(folder.rglob("*"))]
    samples = [(path.suffix, path.read_bytes()) for path in paths if path.suffix in (".params", ".yaml")]
    if not samples:
        parser.error("found no .params or .yaml file")
    generator = random.Random(arguments.seed)
    scratch = Path(tempfile.mkdtemp(prefix="fuzz_models_"))
    tried = accepted = 0
    end = time.monotonic() + 60 * arguments.minutes
    while time.monotonic() < end:
        suffix, sample = generator.choice(samples)
        path = scratch / f"model{suffix}"
        path.write_bytes(damage(sample, generator))
        start = time.process_time()
        try:
            accepted += is_accepted(path)
        except Exception:
            traceback.print_exc()
            print(f"{path} caused this")
            return 1
        if time.process_time() - start > SLOW_SECONDS:
            print(f"{path} took more than {SLOW_SECONDS} s")
            return 1
        path.unlink()
        tried += 1
    scratch.rmdir()
    print(f"{tried} damaged files: {accepted} read, {tried - accepted} refused with a message, no crash")
    return 0


if __name__ == "__main__":
    sys.exit(main())
