"""petapy report"""

import argparse
import logging
from pathlib import Path

from petapy.errors import PetapyError
from petapy.paths import user_path

log = logging.getLogger("petapy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", help="the output folder of a run or a sweep, which may still be going"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="PAGE", help="the page to write (default: FOLDER/report.html)"
    )
    parser.add_argument("--model", metavar="MODEL", help="the run's model, if FOLDER has no pv.params")


def main(arguments: argparse.Namespace) -> int:
    from petapy.analysis import SweepRuns, open_run
    from petapy.analysis.diagnosis import failures
    from petapy.analysis.report import report_page, sweep_page
    from petapy.analysis.survey import Survey
    from petapy.analysis.sweeps import RunComparison
    from petapy.io.replacing import replacing
    from petapy.storage.signatures import REPORT, require_replaceable

    found = open_run(arguments.folder, arguments.model)
    path = user_path(arguments.output or found.folder / REPORT)
    if path.suffix.lower() not in (".html", ".htm"):
        raise PetapyError(f"{path}: the report is a web page, so its name must end in .html")
    require_replaceable(path)
    survey = None if isinstance(found, SweepRuns) else Survey(found)
    page = report_page(survey) if survey else sweep_page(RunComparison(found))
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    for title, explanation in failures(survey) if survey else []:
        log.warning("%s. %s", title, explanation)
    log.info("Wrote %s", path)
    return 0
