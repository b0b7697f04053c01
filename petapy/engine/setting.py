"""Changing parameters between steps, all or nothing, and again after a restart."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from petapy.core.checking import SWITCH, Configured, declarations_of
from petapy.core.forms import Form, ValuesFile
from petapy.core.quantities import Quantity
from petapy.core.schema import Derived, Param, Real
from petapy.core.varying import VaryingParameter, dimensions, read_values
from petapy.engine.building import BuiltModel
from petapy.engine.plan import busiest_step
from petapy.engine.stepping import Stepper
from petapy.errors import Findings, Location, ModelError, Problem, suggestion, suggestion_or_choices
from petapy.modelfile.document import Entry, Value
from petapy.modelfile.form_text import ArrayText
from petapy.modelfile.overrides import find_target, override_nodes, python_node
from petapy.modelfile.text import BadValueError, value_text
from petapy.modelfile.yaml_values import Vars
from petapy.storage.set_values import SetValue, SetValues

log = logging.getLogger("petapy")

_HERE = Location("set")
_VARS = "vars."
# An object's name and a parameter's.
_Key = tuple[str, str]


class Setter:
    """Every rank must make the same calls. `history` is what the record tells of them."""

    def __init__(self, model: BuiltModel, stepper: Stepper, history: SetValues) -> None:
        self.model, self.context, self.stepper, self.history = model, model.context, stepper, history
        self._as_written = {
            (group.name, name): entry
            for group in self.context.document.groups
            for name, entry in group.entries.items()
        }
        self._declarations = cache(lambda owner: list(declarations_of(owner)))
        self._var_nodes = dict(self.context.document.var_nodes)
        self._said = {(warning.subject, warning.message) for warning in model.first_warnings}
        # Of the change in progress: how to take it back, the parameters whose values are new, and whether the
        # planned steps are wrong whatever those values are.
        self._undo = ExitStack()
        self._adjusted: list[VaryingParameter] = []
        self._outdates_plans = False

    def set(self, changes: Mapping[str, object]) -> None:
        findings = Findings()
        nodes = override_nodes(changes, findings)
        new_vars = {x.removeprefix(_VARS): nodes.pop(x) for x in list(nodes) if x.startswith(_VARS)}
        variables, var_values = Vars(self._var_nodes | new_vars), {}
        entries: dict[_Key, Entry] = {}
        for target, node in [*((_VARS + name, None) for name in new_vars), *nodes.items()]:
            try:
                if node is None:
                    users = self._users_of(target.removeprefix(_VARS))
                    var_values[target] = variables.lookup(target.removeprefix(_VARS))
                    entries |= {key: variables.entry(x.formula, x.location) for key, x in users.items()}
                else:
                    group, name = find_target(target, self.context.document.groups)
                    entries[group.name, name] = variables.entry(node, _HERE)
            except BadValueError as error:
                findings.error(_HERE, target, str(error))
        if findings.errors:
            raise ModelError(*(replace(problem, location=_HERE) for problem in findings.errors))
        applied = self._apply(entries)
        self._var_nodes |= new_vars
        for name, value in (var_values | applied).items():
            if name not in self.history:
                self.history[name] = SetValue(self._by_model(name))
            self.history[name].note(self.context.time, value)

    def restore(self, saved: SetValues, where: Location) -> None:
        """Set again what the run had set, unless the model has changed its mind."""
        entries = {}
        for name, each in saved.items():
            group, _, parameter = name.rpartition(".")
            is_var = name.startswith(_VARS) and parameter in self._var_nodes
            if not (is_var or group in self.context.components):
                continue
            is_kept = each.model == self._by_model(name)
            if self.context.ranks.everyone.leads:
                outcome = "keeps that" if is_kept else f"takes the model's new {self._by_model(name)}"
                log.info("%s was %s, and %s", name, each, outcome)
            if not is_kept:
                continue
            self.history[name] = each
            if is_var:
                self._var_nodes[parameter] = python_node(each.value)
            else:
                entries[group, parameter] = Entry(each.value, where)
        # A connection that has ever learned has the state of a learner, even if it rests now.
        switches = {key: entry for key, entry in entries.items() if key[1] == SWITCH}
        self._apply(entries | {key: replace(entry, value=True) for key, entry in switches.items()})
        self._apply(switches)

    def _by_model(self, name: str) -> str:
        group, _, parameter = name.rpartition(".")
        if name.startswith(_VARS) and parameter in self._var_nodes:
            return value_text(Vars(self.context.document.var_nodes).lookup(parameter))
        recorded = self.model.readers[group].record.entries
        entry = recorded.get(parameter) or self._as_written.get((group, parameter))
        return value_text(entry.value if entry else None)

    @cached_property
    def _vars_used(self) -> dict[_Key, frozenset[str]]:
        nodes = self.context.document.var_nodes
        return {key: Vars(nodes).used_by(x.formula) for key, x in self._as_written.items() if x.formula}

    def _users_of(self, var: str) -> dict[_Key, Entry]:
        if var not in self._var_nodes:
            raise BadValueError(f"there is no var {var}{suggestion_or_choices(var, self._var_nodes)}")
        if users := {key: self._as_written[key] for key, used in self._vars_used.items() if var in used}:
            return users
        raise BadValueError("no parameter uses this var")

    # One change.

    def _apply(self, entries: dict[_Key, Entry]) -> dict[str, Value]:
        """Gives the values that were set, by GROUP.parameter."""
        findings, applied = self.context.settings.findings, dict[str, Value]()
        warnings_before, self._adjusted, self._outdates_plans = len(findings.warnings), [], False
        by_owner: dict[str, dict[str, Entry]] = {}
        # Whether a connection learns decides what else can be set.
        for (group, name), entry in sorted(entries.items(), key=lambda item: item[0][1] != SWITCH):
            by_owner.setdefault(group, {})[name] = entry
        try:
            with ExitStack() as self._undo, self.model.blaming_plugins():
                switchings = []
                for group, own in by_owner.items():
                    switchings += self._change(self.model.readers[group].owner, own)
                    applied |= {f"{group}.{name}": entry.value for name, entry in own.items()}
                for component in self.model.components:
                    component.check_values()
                findings.raise_errors()
                self._bring_steps_up_to_date()
                self._undo.pop_all()
        except BaseException:
            findings.errors.clear()
            del findings.warnings[warnings_before:]
            if self._adjusted or self._outdates_plans:
                self.stepper.forget_plans()
            raise
        for switch in switchings:
            switch()
        self._warn(findings.warnings[warnings_before:])
        del findings.warnings[warnings_before:]
        return applied

    def _warn(self, warnings: list[Problem]) -> None:
        for warning in warnings:
            if (warning.subject, warning.message) not in self._said and self.context.ranks.everyone.leads:
                log.warning("%s", warning)
            self._said.add((warning.subject, warning.message))

    def _bring_steps_up_to_date(self) -> None:
        if self._outdates_plans or (self._adjusted and not self.context.quantities.refresh(self._adjusted)):
            self._outdates_plans = True
            self.stepper.forget_plans()
            busiest_step(self.model)  # an equation that cannot take the new form says so now

    def _put(self, holder: dict[str, Any], name: str, value: Any) -> None:
        self._undo.callback(
            partial(holder.__setitem__, name, holder[name]) if name in holder else partial(holder.pop, name)
        )
        holder[name] = value

    def _change(self, owner: Any, entries: dict[str, Entry]) -> list[Callable[[], None]]:
        """Leaves in `entries` what it has set. Gives what remains to do once nothing can fail."""
        reader, declarations = self.model.readers[owner.group.name], self._declarations(owner)
        for name, entry in entries.items():
            self._put(owner.group.entries, name, entry)
        has_unread = any(not reader.has_read(name) for name in entries)
        awaiting, remaining = reader.awaiting_switch() if has_unread else set(), []
        for name in sorted(entries, key=lambda name: name != SWITCH):
            entry = entries.pop(name)
            if not (own := [x for x in declarations if x[1].name == name]):
                known = [parameter.name for _, parameter in declarations]
                raise owner.mistake(f"it has no parameter {name}{suggestion(name, known)}", name)
            if name == SWITCH and hasattr(owner, "clock") and reader.has_read(name):
                if (learns := _converted(*own[0], entry)) != getattr(owner, SWITCH):
                    entries[name], remaining = Entry(learns, entry.location), self._switch(owner, learns)
            elif name in awaiting:
                entries[name] = self._kept_for_later(*own[0], entry)
            elif not reader.has_read(name):
                if entry.location == _HERE:  # a var may well stand in a parameter that is not read
                    raise owner.mistake(f"{name} has no effect: {reader.reason_unread(name)}", name)
            elif changed := self._change_parameter(own, entry):
                entries[name] = changed
        self._follow_defaults(declarations)
        return remaining

    def _kept_for_later(self, target: Configured, parameter: Param[Any], entry: Entry) -> Entry:
        """A parameter of learning, while the connection has yet to learn."""
        return Entry(parameter.recorded(_converted(target, parameter, entry)), entry.location)

    def _change_parameter(self, own: list[tuple[Any, Param[Any]]], entry: Entry) -> Entry | None:
        """An initialiser and a normaliser may both declare one name. None if nothing changes."""
        target, parameter = next((x for x in own if x[0].variation_of(x[1]).when_set), own[0])
        name, variation, value = (
            parameter.name,
            target.variation_of(parameter),
            _converted(target, parameter, entry),
        )
        now = getattr(target, name)
        if not variation.when_set:
            if not isinstance(now, Quantity) and now == value:
                return None
            message = f"{name} cannot change between steps, because {variation.reason}"
            raise target.mistake(f"{message}. Load the model again with set=", name)
        if now is None:
            raise target.mistake(
                f"{name} cannot be set between steps, because the model does not give it", name
            )
        if isinstance(value, ValuesFile):  # a checkpoint keeps the values, whatever becomes of the file
            try:
                value = ArrayText.of(read_values(self.context.document.find(value.path)))
            except ValueError as error:
                raise target.mistake(f"{name} {error}", name) from None
        assert isinstance(parameter, Real)
        self._assign(target, parameter, value)
        return Entry(parameter.recorded(value), entry.location)

    def _assign(self, target: Any, parameter: Real, value: Form | float | Quantity) -> None:
        now = getattr(target, parameter.name)
        if not isinstance(value, Quantity) and parameter.variation.in_time:
            is_own = isinstance(now, VaryingParameter) and now.declaration is parameter
            if is_own and dimensions(value) == (now.in_time, now.by_neuron):
                self._adjusted.append(now)
                self._put(vars(now), "form", value)
                self._put(vars(now), "values", None)
                now.load()
                return
            value = VaryingParameter(target, parameter, value)
            value.load()
        if value is not now:
            self._put(vars(target), parameter.name, value)
            self._outdates_plans = True

    def _follow_defaults(self, declarations: list[tuple[Any, Param[Any]]]) -> None:
        """A default such as AMin's goes on following the parameter that it comes from."""
        for target, parameter in declarations:
            name = parameter.name
            follows = isinstance(parameter.default, Derived) and parameter.variation.when_set
            if not (follows and isinstance(parameter, Real)) or target.given(name):
                continue
            if self.model.readers[target.group.name].has_read(name):
                value, now = parameter.default.compute(target), getattr(target, name)
                if isinstance(value, Quantity) or isinstance(now, Quantity) or value != now:
                    self._assign(target, parameter, value)

    def _switch(self, connection: Any, learns: bool) -> list[Callable[[], None]]:
        reader = self.model.readers[connection.name]
        awaiting = reader.awaiting_switch()
        self._put(vars(connection), SWITCH, learns)
        if connection.plastic:
            return [connection.clock.note_switch, self.stepper.collect_schedules]
        # It has never learned, so the parameters of its clock and its rule have not been read.
        awake = reader.switched_on()
        awake.owner.findings.raise_errors()
        for name in awaiting:
            value = getattr(awake.owner, name)
            if isinstance(value, VaryingParameter):
                value.target = connection
            self._put(vars(connection), name, value)
        self._undo.callback(reader.take_over(awake))
        for layer in self.model.layers:
            self._undo.callback(setattr, layer.published, "saved_levels", layer.published.saved_levels)
        self._undo.callback(connection.settle_learning, False)
        connection.settle_learning(True)
        self._outdates_plans = True
        return []


def _converted(target: Configured, parameter: Param[Any], entry: Entry) -> Any:
    try:
        return parameter.convert(entry)
    except ValueError as error:
        raise target.mistake(f"{parameter.name} {error}", parameter.name) from None
