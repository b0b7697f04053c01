"""The errors that a user can cause. The command prints these without a traceback."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

_MOST_LISTED = 12


class PetapyError(Exception):
    """Something that the user can put right. The message says what, where and how."""


class DataError(PetapyError, ValueError):
    """A data file is missing, damaged or of the wrong shape."""


@dataclass(frozen=True)
class Location:
    """Where something was written: a file and line, or a label such as ``--set``."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Problem:
    """One finding about a model. `subject` names the group, if there is one."""

    location: Location
    subject: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (str(self.location), self.subject, self.message)))


class ModelError(PetapyError, ValueError):
    """A model has mistakes: all that were found, in file order."""

    def __init__(self, *problems: Problem) -> None:
        unique = dict.fromkeys(problems)
        self.problems = sorted(unique, key=lambda problem: (problem.location.file, problem.location.line))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@dataclass
class Findings:
    """Collects a model's problems, so that all of them can be reported at once."""

    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def error(self, location: Location, subject: str, message: str) -> None:
        self.errors.append(Problem(location, subject, message))

    def warn(self, location: Location, subject: str, message: str) -> None:
        self.warnings.append(Problem(location, subject, message))

    def raise_errors(self) -> None:
        if self.errors:
            raise ModelError(*self.errors)


def reason_of(error: Exception) -> str:
    """For a message that names the file already: an OSError without its number and path."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return "; did you mean X?" for the nearest known name, or nothing if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(
        name.lower(), by_lower_case, n=1, cutoff=0.6 if len(name) > 2 else 0.5
    )
    return f"; did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def suggestion_or_choices(name: str, known: Iterable[str]) -> str:
    """The nearest known name, or else all of them if they are few."""
    known = list(known)
    listing = f"; the choices are {', '.join(known)}" if 0 < len(known) <= _MOST_LISTED else ""
    return suggestion(name, known) or listing
