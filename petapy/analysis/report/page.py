"""The sections of the page."""

import base64
from collections.abc import Callable, Iterable, Iterator
from importlib.resources import files
from itertools import islice
from xml.etree.ElementTree import Element, tostring

from petapy.analysis import figures, pictures
from petapy.analysis.diagnosis import DIVERGING, blind_spots, failures
from petapy.analysis.report.diagram import LEGEND, diagram
from petapy.analysis.report.markup import table, tag
from petapy.analysis.survey import Survey
from petapy.analysis.sweeps import RunComparison
from petapy.modelfile.form_text import form_text
from petapy.modelfile.text import value_text
from petapy.version import __version__

_MOST_PICTURES = 24
_MOST_TIMERS = 12
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_Finder = Callable[[Survey], Iterator[pictures.Picture]]
_PICTURE_SECTIONS: dict[str, _Finder] = {
    "Dictionaries and weights that learn": pictures.dictionaries,
    "Weights over time": pictures.dictionaries_over_time,
    "Inputs and reconstructions": pictures.reconstructions,
    "Energy": pictures.energies,
    "Sparsity and unused features": pictures.sparsities,
    "Spikes": pictures.spike_trains,
    "Recorded variables": pictures.traces,
    "Other probes": pictures.other_probes,
}


def _page(title: str, content: Iterable[Element]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="generator", content=f"petapy {__version__}"),
        tag("title", title),
        tag("style", (files("petapy.analysis.report") / "style.css").read_text(encoding="utf-8")),
    )
    body = tag("body", tag("h1", title), *content)
    return "<!DOCTYPE html>\n" + tostring(tag("html", head, body, lang="en"), "unicode", method="html")


def sweep_page(comparison: RunComparison) -> str:
    body = [
        tag("p", comparison.summary),
        tag("div", table(comparison.headings, comparison.cells()), class_="wide"),
        *_pictures(pictures.compared(comparison)),
        tag("p", "For all the pictures of one run, give its folder to petapy report.", class_="note"),
    ]
    return _page(f"Sweep in {comparison.sweep.folder.resolve().name}", body)


def report_page(survey: Survey) -> str:
    body = [tag("p", survey.progress), *_verdict(survey)]
    sections = {
        "Network": _network(survey),
        **{heading: _pictures(find(survey)) for heading, find in _PICTURE_SECTIONS.items()},
        "Where the time went": _timers(survey),
        "Parameters": _parameters(survey),
    }
    for heading, section in sections.items():
        if content := list(section):
            body.append(tag("section", tag("h2", heading), *content))
    return _page(f"Run in {survey.run.folder.resolve().name}", body)


def _verdict(survey: Survey) -> Iterator[Element]:
    found = failures(survey)
    for title, explanation in found:
        yield tag("p", tag("strong", f"{title}. "), explanation, class_="failure")
    if not found and survey.time_reached > 0:
        yield tag("p", "What was saved shows none of the usual failures.", class_="clear")
    if any(failure.title == DIVERGING for failure in found):
        yield tag("p", "In the pictures, NaN and infinity are magenta.", class_="note")
    for note in blind_spots(survey):
        yield tag("p", note, class_="note")


def _network(survey: Survey) -> Iterator[Element]:
    if survey.network and survey.network.layers:
        yield tag("figure", diagram(survey.network), tag("figcaption", LEGEND))


def _pictures(found: Iterator[pictures.Picture]) -> Iterator[Element]:
    for picture in islice(found, _MOST_PICTURES):
        data = base64.b64encode(figures.rendered(picture.drawing)).decode()
        yield tag(
            "figure",
            tag("figcaption", tag("strong", picture.subject), f": {picture.caption}"),
            tag("img", src=f"data:image/png;base64,{data}", alt=f"{picture.kind}: {picture.subject}"),
        )
    if next(found, None):
        yield tag("p", f"Only the first {_MOST_PICTURES} are shown.", class_="note")


def _timers(survey: Survey) -> Iterator[Element]:
    timers = survey.checkpoint.timers if survey.checkpoint else {}
    if not survey.checkpoint or not (total := sum(timers.values())):
        yield tag("p", "Timings are kept in checkpoints, and there is none with timings.")
        return
    ranked = sorted(timers.items(), key=lambda timer: -timer[1])
    if rest := ranked[_MOST_TIMERS:]:
        ranked[_MOST_TIMERS:] = [(f"{len(rest)} others", sum(seconds for _, seconds in rest))]
    rows = (
        (name, f"{seconds:.3f}", f"{seconds / total:.0%}", tag("meter", value=seconds, max=total))
        for name, seconds in ranked
    )
    yield tag(
        "p", f"Wall-clock time from the last start to the checkpoint of t = {survey.checkpoint.time:.10g}."
    )
    yield table(["Activity", "Seconds", "Share", ""], rows)


def _parameters(survey: Survey) -> Iterator[Element]:
    yield from (tag("p", f"{target} was {value}.") for target, value in survey.run.set_values.items())
    for name, parameters in survey.run.parameters.items():
        summary = tag("summary", tag("strong", name), f" {parameters.pop('type')}")
        rows = (
            [key, form_text(x) if isinstance(x, dict) else value_text(x)] for key, x in parameters.items()
        )
        yield tag("details", summary, table([], rows))
