"""From a document to checked, linked components. Every mistake is collected before any is raised."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from petapy.connections.base import Connection
from petapy.core.checking import GroupReader, varying_parameters
from petapy.core.component import Component
from petapy.core.context import Context
from petapy.core.reserved_names import is_petapys_own
from petapy.core.schema import Real, Unavailable
from petapy.core.settings import ColumnSettings
from petapy.engine.divisibility import divisible_layers, worth_of_split
from petapy.engine.keyword_table import MODULE_OF_KEYWORD
from petapy.engine.keywords import describe_failure, keywords_for, last_line_in, plugin_keywords, unshadowed
from petapy.errors import Findings, ModelError, PetapyError, Problem, suggestion
from petapy.layers.base import Layer
from petapy.modelfile.document import Document, Entry, Group
from petapy.modelfile.legacy.names import retired_keyword_message
from petapy.modelfile.writers import params_text
from petapy.parallel.layout import NeuronSplit
from petapy.parallel.team import Ranks
from petapy.probes.base import Probe
from petapy.storage.outputs import Outputs
from petapy.storage.record import FROM_PLUGIN

MOST_STEPS = 2**53
# Chooses the ranks' layout from nbatch, the (ny, nx) of each layer that is not broadcast, and `worth_of_split`.
Arrangement = Callable[[int, dict[str, tuple[int, int]], NeuronSplit], Ranks]


@dataclass
class BuiltModel:
    context: Context
    # By the name of the group.
    readers: dict[str, GroupReader]
    outputs: Outputs = field(init=False)
    # Checks run again when values are read or set, and need not repeat these.
    first_warnings: list[Problem] = field(default_factory=list)

    @cached_property
    def record(self) -> list[Group]:
        """Every parameter that was read, defaults filled in."""
        return [reader.record for reader in self.readers.values()]

    @cached_property
    def components(self) -> list[Component]:
        return list(self.context.components.values())

    @property
    def is_whole(self) -> bool:
        """False if groups were left out, because their plugins were not run."""
        return len(self.components) == len(self.context.document.groups) - 1

    @cached_property
    def layers(self) -> list[Layer]:
        return [x for x in self.components if isinstance(x, Layer)]

    @cached_property
    def connections(self) -> list[Connection]:
        return [x for x in self.components if isinstance(x, Connection)]

    @cached_property
    def probes(self) -> list[Probe]:
        return [x for x in self.components if isinstance(x, Probe)]

    @cached_property
    def phases(self) -> dict[int, list[Layer]]:
        by_phase = attrgetter("phase")
        return {phase: list(layers) for phase, layers in groupby(sorted(self.layers, key=by_phase), by_phase)}

    @contextmanager
    def blaming_plugins(self) -> Iterator[None]:
        """Turn an exception that passed through a plugin into a message about that file."""
        document = self.context.document
        try:
            yield
        except (PetapyError, Unavailable):
            raise
        except Exception as error:
            files = {str(document.find(str(entry.value)).resolve()) for entry in document.plugins}
            if last_line_in(error, files):
                raise PetapyError(describe_failure(error, files)) from error
            raise


def build_model(
    document: Document,
    findings: Findings,
    *,
    arrange: Arrangement | None = None,
    writes_output: bool = True,
    runs_plugins: bool = True,
    is_steered: bool = False,
    extra_keywords: Mapping[str, type[Component]] | None = None,
) -> BuiltModel:
    """Check a model and declare its fields. No data file is read, nothing is written and no memory is taken."""
    keywords = keywords_for(document) | dict(extra_keywords or {})
    keywords = (
        keywords | plugin_keywords(document, findings) if runs_plugins else unshadowed(keywords, document)
    )
    model = _read_groups(
        document,
        findings,
        keywords,
        may_lack_keywords=bool(document.plugins) and not runs_plugins,
        may_be_switched=is_steered or document.recorded is not None,
    )
    context = model.context
    sizes = {}
    for layer in model.layers:
        with _collecting(findings):
            sizes.update({} if layer.broadcastFlag else {layer.name: layer.size[:2]})
    if arrange and not findings.errors:
        context.divisible = divisible_layers(model.components)
        by_neuron = worth_of_split(model.components, context.divisible)
        context.ranks = arrange(context.settings.nbatch, sizes, by_neuron)
    with model.blaming_plugins():
        _each(model, findings, lambda component: component.link())
        _each(model, findings, partial(_load_values, early=True))
        _each(model, findings, lambda component: component.check_values())
        model.first_warnings = list(findings.warnings)
        findings.raise_errors()
        context.is_linked = True
        context.outputs = model.outputs = _outputs(
            model, context.settings.output_folder if writes_output else None
        )
        if model.is_whole:
            _each(model, findings, lambda component: component.allocate())
    findings.raise_errors()
    return model


def load_values(model: BuiltModel) -> list[Problem]:
    """Read and check the values of parameters that building has left. Gives the warnings that are new."""
    findings = model.context.settings.findings
    if all(x.is_known for component in model.components for x in varying_parameters(component)):
        return []
    known = len(findings.warnings)
    _each(model, findings, partial(_load_values, early=False))
    findings.raise_errors()
    _each(model, findings, lambda component: component.check_values())
    findings.raise_errors()
    new, findings.warnings[known:] = findings.warnings[known:], []
    return [warning for warning in new if warning not in model.first_warnings]


def _load_values(component: Component, early: bool) -> None:
    for parameter in varying_parameters(component):
        try:
            Real.require_allowed(parameter.form, parameter.target.variation_of(parameter.declaration))  # type: ignore[arg-type]
        except ValueError as error:
            raise component.mistake(f"{parameter.name} {error}", parameter.name) from None
        parameter.load(early=early)


def column_settings(document: Document) -> ColumnSettings | None:
    """The column's parameters alone. None if they have mistakes, which building reports."""
    settings = ColumnSettings(document.groups[0], Findings())
    GroupReader(settings, {}, document.strict).read(settings)
    return None if settings.findings.errors else settings


def _outputs(model: BuiltModel, folder: Path | None) -> Outputs:
    if model.context.settings.outputFormat != "hdf5":
        return Outputs(folder, model.context.ranks)
    from petapy.storage.hdf5_outputs import Hdf5Outputs

    return Hdf5Outputs(
        folder, model.context.ranks, lambda: params_text(model.record, "The model of this run.")
    )


@contextmanager
def _collecting(findings: Findings) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        findings.errors += error.problems
    except Unavailable:
        pass


def _each(model: BuiltModel, findings: Findings, action: Callable[[Component], Any]) -> None:
    for component in model.components:
        with _collecting(findings):
            action(component)


def _read_groups(
    document: Document,
    findings: Findings,
    keywords: dict[str, type[Component]],
    may_lack_keywords: bool,
    may_be_switched: bool,
) -> BuiltModel:
    first, *groups = document.groups
    sections = {
        group.name: keywords[group.keyword].section if group.keyword in keywords else None for group in groups
    }
    settings = ColumnSettings(first, findings)
    context = Context(document, settings, Ranks.alone())
    readers = [GroupReader(settings, sections, document.strict, next(iter(document.recorded or []), None))]
    recorded = {group.name: group for group in document.recorded or []}
    for group in groups:
        if cls := _class_of(group, keywords, findings, may_lack_keywords):
            group.entries.pop(FROM_PLUGIN, None)
            context.components[group.name] = component = cls(group, context)
            readers.append(GroupReader(component, sections, document.strict, recorded.get(group.name)))
            if group.keyword in MODULE_OF_KEYWORD and not is_petapys_own(cls):
                readers[-1].record.entries[FROM_PLUGIN] = Entry(True, group.location)
    # Layers first, since other groups take defaults from them.
    for reader in sorted(readers, key=lambda reader: not isinstance(reader.owner, ColumnSettings | Layer)):
        with _collecting(findings):
            reader.read(reader.owner)
        reader.report_unread(vars(settings).get("errorOnUnusedParam", False), may_be_switched)
    with _collecting(findings):
        _check_settings(settings)
    with _collecting(findings):
        _check_borrowers(context, is_whole=len(context.components) == len(groups))
    return BuiltModel(context, {reader.record.name: reader for reader in readers})


def _class_of(
    group: Group, keywords: dict[str, type[Component]], findings: Findings, may_lack_keywords: bool
) -> type[Component] | None:
    cls, subject = keywords.get(group.keyword), f'{group.keyword} "{group.name}"'
    if cls is None and may_lack_keywords:
        message = "not checked: its keyword may come from a plugin, and --plugins would run those"
        findings.warn(group.location, subject, message)
    elif cls is None:
        unknown = f"unknown keyword {group.keyword}{suggestion(group.keyword, keywords)}"
        findings.error(group.location, subject, retired_keyword_message(group.keyword) or unknown)
    elif FROM_PLUGIN in group.entries and is_petapys_own(cls):
        advice = "Run the model that names the plugin, or give its class in keywords="
        findings.error(
            group.location, subject, f"this was a plugin's {group.keyword}, not petapy's. {advice}"
        )
        return None
    elif group.section not in (None, cls.section):
        findings.error(group.location, subject, f"it belongs under {cls.section}, not {group.section}")
    return cls


def _check_settings(settings: ColumnSettings) -> None:
    if not settings.printParamsFilename:
        settings.report("printParamsFilename must not be empty", "printParamsFilename")
    if settings.checkpointWrite and not settings.checkpointWriteDir:
        settings.report("checkpointWriteDir must not be empty", "checkpointWriteDir")
    if settings.stopTime / settings.dt > MOST_STEPS:
        settings.report(f"stopTime is more than {MOST_STEPS:.3g} steps of dt", "stopTime")


def _check_borrowers(context: Context, is_whole: bool) -> None:
    has_borrower = any(x.is_borrower for x in context.components.values())
    if context.settings.initializeFromCheckpointDir and is_whole and not has_borrower:
        context.settings.report(
            "no object would start from initializeFromCheckpointDir. "
            "Set initializeFromCheckpointFlag on those that should, or restart from that checkpoint with -c",
            "initializeFromCheckpointDir",
        )
