import pytest

from petapy.errors import Findings, ModelError
from petapy.modelfile.reading import read_model


class Reading:
    """A model file's groups as plain values, and its findings as text."""

    def __init__(self, path, overrides, **options):
        findings = Findings()
        try:
            self.document = read_model(path, findings, overrides, **options)
        except ModelError as error:
            self.document = None
            findings.errors = error.problems
        groups = self.document.groups if self.document else []
        self.values = {g.name: {name: entry.value for name, entry in g.entries.items()} for g in groups}
        self.keywords = {group.name: group.keyword for group in groups}
        self.errors = [str(problem) for problem in findings.errors]
        self.warnings = [str(problem) for problem in findings.warnings]
        self.error_lines = sorted(problem.location.line for problem in findings.errors)

    @property
    def error(self):
        assert len(self.errors) == 1, self.errors
        return self.errors[0]

    @property
    def sweeps(self):
        return {
            f"{sweep.group}.{sweep.parameter}": [entry.value for entry in sweep.entries]
            for sweep in self.document.sweeps
        }


@pytest.fixture
def read(tmp_path):
    def read(text, suffix=".params", overrides=None, **options):
        path = tmp_path / f"model{suffix}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Reading(path, overrides, **options)

    return read
