"""Give a group's entries their meaning, by the declarations of its keyword."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from petapy.core.forms import Form
from petapy.core.misspellings import intended_name
from petapy.core.quantities import Quantity
from petapy.core.schema import (
    REQUIRED,
    Fixed,
    Param,
    Real,
    Reference,
    Refused,
    TwoDefaults,
    Unavailable,
    Variant,
    WrongType,
    declared,
)
from petapy.core.variation import FREELY, Variation
from petapy.core.varying import VaryingParameter, with_file_read
from petapy.errors import Findings, Location, ModelError, Problem, suggestion, suggestion_or_choices
from petapy.modelfile.document import OVERRIDING_FLAGS, Entry, Group
from petapy.modelfile.form_text import shortened

# The one flag that a program can change between steps.
SWITCH = "plasticityFlag"


class Configured:
    """An object whose declared parameters come from one group. A parameter with a mistake stays unset."""

    # Of the Reals that a class declares, unless they say otherwise.
    usual_variation: ClassVar[Variation] = FREELY

    def __init__(self, group: Group, findings: Findings) -> None:
        self.group, self.findings = group, findings

    def variation_of(self, parameter: Param[Any]) -> Variation:
        """In this model, once it is linked."""
        return parameter.variation

    def check_values(self) -> None:
        """Check what involves parameters that may vary, with `ever`. It is called again whenever one is set."""

    @property
    def subject(self) -> str:
        return f'{self.group.keyword} "{self.group.name}"'

    def given(self, parameter: str) -> bool:
        return parameter in self.group.entries

    def location(self, parameter: str = "") -> Location:
        return self.group.entries[parameter].location if self.given(parameter) else self.group.location

    def mistake(self, message: str, parameter: str = "") -> ModelError:
        """An error to raise, placed at the parameter's line."""
        return ModelError(Problem(self.location(parameter), self.subject, message))

    def report(self, message: str, parameter: str = "") -> None:
        """Note an error and go on, so that others are found too."""
        self.findings.error(self.location(parameter), self.subject, message)

    def warn(self, message: str, parameter: str = "") -> None:
        self.findings.warn(self.location(parameter), self.subject, message)


def declarations_of(owner: Configured) -> Iterator[tuple[Any, Param[Any]]]:
    """An object's declarations, and then those of the variants that it chose, each after the one that has it."""
    own = declared(type(owner)).values()
    yield from ((owner, parameter) for parameter in own)
    for parameter in own:
        if isinstance(parameter, Variant) and (variant := getattr(owner, parameter.name)) is not None:
            yield from declarations_of(variant)


def parameters_of(owner: Configured) -> Iterator[tuple[Param[Any], Any]]:
    """Those declarations with their values."""
    return ((parameter, getattr(target, parameter.name)) for target, parameter in declarations_of(owner))


def varying_parameters(owner: Configured) -> Iterator[VaryingParameter]:
    return (
        value
        for parameter, value in parameters_of(owner)
        if isinstance(value, VaryingParameter) and value.declaration is parameter
    )


class GroupReader:
    """Reads one group into an object. `sections` gives the section of every named object of the model."""

    def __init__(
        self, owner: Configured, sections: Mapping[str, str | None], strict: bool, before: Group | None = None
    ) -> None:
        self.owner, self.sections, self.strict = owner, sections, strict
        # At a restart, the group as the run had it. A choice between two defaults is not made anew.
        self._before = before
        self.record = Group(owner.group.keyword, owner.group.name, owner.group.location)
        # Each parameter that was not read, and why.
        self._passed_over: dict[str, str] = {}
        self._handled: set[str] = set()
        # The parameters that were read, and that the author left to a default.
        self._unset: list[str] = []
        self._has_switched = False

    def read(self, target: Configured) -> None:
        for name, parameter in declared(type(target)).items():
            try:
                vars(target)[name] = self._value(target, parameter)
            except Unavailable:
                self._handled.add(name)
                if isinstance(parameter, Variant):
                    self._handled.update(_variant_parameters(parameter))

    def _value(self, target: Configured, parameter: Param[Any]) -> Any:
        name = parameter.name
        if isinstance(parameter, Fixed):
            self._passed_over[name] = f"a {self.owner.group.keyword} does not read it"
            return parameter.default_for(target, self.strict)
        if parameter.when and not parameter.when.holds(target):
            inner = _variant_parameters(parameter) if isinstance(parameter, Variant) else []
            for unread in [name, *inner]:
                self._passed_over[unread] = f"it is read only if {parameter.when.text}"
            return None if isinstance(parameter, Variant) else parameter.default_for(target, self.strict)
        self._handled.add(name)
        entry = self.owner.group.entries.get(name)
        if (entry is None or entry.is_default) and not isinstance(parameter, Refused):
            self._unset.append(name)
        value = self._given_or_default(target, parameter)
        if isinstance(parameter, Reference):
            self._check_reference(parameter, value)
        if isinstance(
            value, Quantity
        ):  # a default that follows a varying parameter, as it will in the record
            return value
        if value is not None and value != () and not isinstance(parameter, Refused):
            self.record.entries[name] = Entry(shortened(parameter.recorded(value)), self.owner.location(name))
        if isinstance(parameter, Real) and isinstance(value, Form):
            return VaryingParameter(target, parameter, value)
        if isinstance(parameter, Variant):
            for other in _variant_parameters(parameter):
                self._passed_over.setdefault(other, f"it is not read with {name} {value}")
            value = parameter.classes[value](self.owner)
            self.read(value)
        return value

    def _given_or_default(self, target: Configured, parameter: Param[Any]) -> Any:
        name, owner = parameter.name, self.owner
        if owner.given(name):
            try:
                return parameter.convert(self._entry(target, parameter))
            except ValueError as error:
                if self._is_strict(name) or parameter.default is REQUIRED or not isinstance(error, WrongType):
                    owner.report(f"{name} {error}", name)
                    raise Unavailable(name) from None
                owner.warn(f"{name} {error}; its default applies", name)
        elif parameter.default is REQUIRED:
            owner.report(f"{name} is required. {_advice_for(parameter)}")
            raise Unavailable(name)
        elif self._before and isinstance(parameter.default, TwoDefaults):
            with suppress(KeyError, ValueError):
                return parameter.convert(self._before.entries[name])
            return parameter.default.petavision
        return parameter.default_for(target, self.strict)

    def _entry(self, target: Any, parameter: Param[Any]) -> Entry:
        entry = self.owner.group.entries[parameter.name]
        return (
            with_file_read(parameter, entry, target.context.document) if hasattr(target, "context") else entry
        )

    def _check_reference(self, parameter: Reference, value: str) -> None:
        if not value and parameter.default is not REQUIRED:
            return
        if self.sections.get(value, "absent") not in (parameter.to, None):
            known = [name for name, section in self.sections.items() if section == parameter.to]
            kind = parameter.to.removesuffix("s")
            message = (
                f'{parameter.name}: there is no {kind} named "{value}"{suggestion_or_choices(value, known)}'
            )
            self.owner.report(message, parameter.name)
            raise Unavailable(parameter.name)

    def _is_strict(self, name: str) -> bool:
        return self.strict or self.owner.location(name).file in OVERRIDING_FLAGS

    def has_read(self, name: str) -> bool:
        return name in self._handled

    def reason_unread(self, name: str) -> str:
        return self._passed_over[name]

    def switched_on(self) -> "GroupReader":
        """A reading of the group, as it now stands, into a spare object that learns."""
        owner: Any = self.owner
        entries = owner.group.entries | {SWITCH: Entry(True, owner.location(SWITCH))}
        spare = type(owner)(replace(owner.group, entries=entries), owner.context)
        spare.findings = Findings()
        reader = GroupReader(spare, self.sections, self.strict)
        reader.read(spare)
        return reader

    def awaiting_switch(self) -> set[str]:
        """The parameters that would be read if learning were switched on."""
        if vars(self.owner).get(SWITCH, True) or self._has_switched:
            return set()
        return self.switched_on()._handled - self._handled

    def take_over(self, awake: "GroupReader") -> Callable[[], None]:
        """Count as read what that reading has read. Gives a function that takes this back."""
        before = dict(vars(self))
        self._handled, self._passed_over, self._has_switched = awake._handled, awake._passed_over, True
        return lambda: vars(self).update(before)

    def report_unread(self, as_errors: bool, may_be_switched: bool = False) -> None:
        owner = self.owner
        unread = [name for name in owner.group.entries if name not in self._handled]
        # Switching learning off by name leaves its parameters standing on purpose.
        is_paused = may_be_switched or (owner.given(SWITCH) and not as_errors)
        awaiting = self.awaiting_switch() if unread and is_paused else ()
        for name in unread:
            if name in awaiting:
                continue
            if name in self._passed_over:
                message, is_error = f"{name} has no effect: {self._passed_over[name]}", as_errors
            elif intended := intended_name(name, self._unset):
                message, is_error = f"unknown parameter {name}; did you mean {intended}?", True
            else:
                message = f"unknown parameter {name}{suggestion(name, [*self._handled, *self._passed_over])}"
                is_error = as_errors or self._is_strict(name)
            (owner.report if is_error else owner.warn)(message, name)


def _advice_for(missing: Param[Any]) -> str:
    choices = missing.classes if isinstance(missing, Variant) else getattr(missing, "choices", ())
    listing = ", ".join(filter(None, choices))
    return f"{missing.help} Set it to one of: {listing}" if listing else missing.help


def _variant_parameters(parameter: Variant[Any]) -> Iterator[str]:
    for cls in parameter.classes.values():
        yield from declared(cls)
