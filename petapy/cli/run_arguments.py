"""The flags of `petapy run`, and PetaVision's configuration file, which can stand in for them."""

import argparse
from pathlib import Path

from petapy.backends.names import BACKENDS, PRECISIONS
from petapy.cli.model_arguments import add_script_arguments, add_set_argument
from petapy.errors import PetapyError
from petapy.paths import user_path


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        metavar="MODEL",
        help="a .yaml, .params or .lua model, or a configuration file of PetaVision's",
    )
    add_script_arguments(parser)
    add("-p", dest="params", metavar="MODEL", help="another way to give the model, as in PetaVision")
    add_set_argument(parser)
    add(
        "-o",
        dest="output",
        metavar="DIR",
        help="write the output to this folder, in place of the model's outputPath",
    )
    add("-s", dest="seed", type=_count, metavar="N", help="use this seed, in place of the model's randomSeed")
    add("-l", dest="log", metavar="FILE", help="append petapy's messages to this file")
    add("-w", dest="directory", metavar="DIR", help="change to this folder after reading the model")
    add(
        "-n",
        dest="dry_run",
        action="store_true",
        help="check the model, write its parameters to pv.params, and do not run it",
    )
    add(
        "-shuffle",
        type=_count,
        metavar="SEED",
        help="shuffle the model's layers, connections and probes, to test that their order does not matter",
    )
    add(
        "--require-return",
        action="store_true",
        help="wait for the return key before starting, so that a debugger can be attached",
    )
    add = parser.add_argument_group("where to compute").add_argument
    add(
        "--backend",
        choices=BACKENDS,
        default="auto",
        help="the default, auto, uses a GPU if there is one and the model is large enough to gain, and "
        "otherwise cpu; numpy and cuda-emulated are slow, and serve for testing",
    )
    add(
        "-t",
        dest="threads",
        type=_count,
        nargs="?",
        metavar="N",
        help="the number of threads in each process (default: all the cores that it may use)",
    )
    add(
        "-d",
        dest="devices",
        metavar="LIST",
        help="which GPUs to use: one number for all MPI ranks, or one for each, as in 0,1",
    )
    add(
        "--precision",
        choices=PRECISIONS,
        default="float32",
        help="tf32 uses a GPU's tensor cores, which round more coarsely (default: float32)",
    )
    add("-batchwidth", type=_count, metavar="N", help="split the batch among N MPI ranks")
    add("-rows", type=_count, metavar="N", help="split the image's height among N MPI ranks")
    add("-columns", type=_count, metavar="N", help="split the image's width among N MPI ranks")
    add("-neuronwidth", type=_count, metavar="N", help="split each population's neurons among N MPI ranks")
    add = parser.add_argument_group("restarting").add_argument
    add("-c", dest="checkpoint", metavar="DIR", help="go on from the checkpoint in this folder")
    add(
        "-r",
        dest="restart",
        action="store_true",
        help="go on from the run's latest checkpoint, and fail if it has none",
    )
    add(
        "--resume",
        action="store_true",
        help="go on from the run's latest checkpoint, or start at time 0 if it has never had one",
    )
    add(
        "--overwrite",
        action="store_true",
        help="delete an earlier run in the output folder (default: move it into earlier/ there)",
    )
    parser.set_defaults(cell_rows=0, cell_columns=0, cell_batch=0)


def complete(arguments: argparse.Namespace) -> None:
    """Read the configuration file, if there is one, and check that the flags agree."""
    from petapy.modelfile.reading import MODEL_SUFFIXES

    has_script = Path(arguments.params or "").suffix.lower() == ".lua"
    if has_script and arguments.model and not Path(arguments.model).is_file():
        arguments.model, arguments.script_arguments = None, [arguments.model, *arguments.script_arguments]
    if arguments.model and Path(arguments.model).suffix.lower() in MODEL_SUFFIXES:
        if arguments.params:
            raise PetapyError(f"two models were given: {arguments.model} and {arguments.params}")
        arguments.params = arguments.model
    elif arguments.model:
        from petapy.cli.config_file import read_config

        has_restart_flag = arguments.checkpoint or arguments.restart or arguments.resume
        for name, value in read_config(Path(arguments.model)).items():
            is_given = getattr(arguments, name) or (name == "seed" and arguments.seed is not None)
            is_overruled = has_restart_flag if name in ("checkpoint", "restart") else is_given
            # In PetaVision's configuration files, 0 stands for a setting that is not given.
            if value and not is_overruled:
                setattr(arguments, name, value)
    if not arguments.params:
        raise PetapyError(
            "no model was given. Try `petapy run MODEL`, or `petapy example` for one to start from"
        )
    if arguments.output == "" or arguments.checkpoint == "":
        raise PetapyError("-o and -c need the name of a folder, but one of them is empty")
    if arguments.devices and arguments.backend in ("cpu", "numpy"):
        raise PetapyError(
            f"-d chooses a GPU, but the back end {arguments.backend} uses none: leave one of them out"
        )
    inputs = map(user_path, filter(None, [arguments.params, arguments.model]))
    if arguments.log and user_path(arguments.log).resolve() in [path.resolve() for path in inputs]:
        raise PetapyError(
            f"-l would write messages into {arguments.log}, which the run reads: name another file"
        )
    if arguments.threads == 0:
        raise PetapyError("-t must be at least 1")
    if sum(map(bool, [arguments.checkpoint, arguments.restart, arguments.resume])) > 1:
        raise PetapyError("give only one of -c, -r and --resume")
    if ":" in (arguments.checkpoint or "") and not Path(arguments.checkpoint).exists():
        raise PetapyError("-c takes one checkpoint, which serves all ranks, not a list")


def resuming(arguments: argparse.Namespace) -> list[str]:
    """The command's words, with --resume in place of the flags that say where to start."""
    dropped = ("-r", "--resume", "--overwrite", f"-c{arguments.checkpoint}", f"-c={arguments.checkpoint}")
    words = iter(arguments.words)
    kept: list[str] = []
    for word in words:
        if word == "--":
            return [*kept, "--resume", word, *words]
        if word == "-c":
            next(words)
        elif word not in dropped:
            kept.append(word)
    return [*kept, "--resume"]


def device_of(devices: str | None, rank: int, size: int) -> int | None:
    if not devices:
        return None
    numbers = [word.strip() for word in str(devices).split(",")]
    if not all(word.isdecimal() for word in numbers) or 1 < len(numbers) < size:
        raise PetapyError(f"-d must be one GPU number, or one for each of the {size} ranks, not {devices!r}")
    return int(numbers[rank if len(numbers) > 1 else 0])
