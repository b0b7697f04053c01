"""What a program has set between steps. It lies beside the record, in the output and in each checkpoint."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from petapy.core.forms import ValuesFile, parse_form
from petapy.errors import DataError
from petapy.modelfile.document import Value
from petapy.modelfile.form_text import ArrayText, FormText
from petapy.modelfile.text import value_text

SUFFIX = ".set.json"
# A program may set a value in every step, for ever.
_MOST_KEPT = 100


@dataclass
class SetValue:
    # What the model gave, as a record spells it.
    model: str
    count: int = 0
    # The latest times at which it was set, each with its value.
    latest: list[tuple[float, Value]] = field(default_factory=list)

    @property
    def value(self) -> Value:
        return self.latest[-1][1]

    def note(self, time: float, value: Value) -> None:
        if self.latest and isinstance(self.value, ArrayText):
            self.latest[-1] = self.latest[-1][0], FormText(self.value)
        self.latest.append((time, value))
        self.count += 1
        del self.latest[:-_MOST_KEPT]

    def __str__(self) -> str:
        how_often = f" {self.count} times, last" if self.count > 1 else ""
        return f"set{how_often} at t = {self.latest[-1][0]:.10g} to {value_text(self.value)}"


# By GROUP.parameter or vars.name.
SetValues = dict[str, SetValue]


def set_value_files(values: SetValues, record_name: str) -> dict[str, bytes]:
    if not values:
        return {}
    lines = [f"{json.dumps(name)}: {json.dumps(asdict(values[name]))}" for name in sorted(values)]
    arrays = {
        x.value.file_name: x.value.file_bytes() for x in values.values() if isinstance(x.value, ArrayText)
    }
    return {record_name + SUFFIX: ("{\n" + ",\n".join(lines) + "\n}\n").encode(), **arrays}


def read_set_values(record: Path | None, *, with_arrays: bool = False) -> SetValues:
    if not (record and (path := record.with_name(record.name + SUFFIX)).is_file()):
        return {}
    try:
        values = {name: SetValue(**fields) for name, fields in json.loads(path.read_bytes()).items()}
        for name, each in values.items():
            each.latest = [(time, tuple(x) if isinstance(x, list) else x) for time, x in each.latest]
            if with_arrays and isinstance(each.value, str) and not name.startswith("vars."):
                each.latest[-1] = each.latest[-1][0], _with_array(each.value, path.parent)
    except (OSError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise DataError(f"{path} is damaged: {error}") from None
    return values


def _with_array(text: str, folder: Path) -> Value:
    form = parse_form(text) if text.startswith("{") else None
    return ArrayText.of(np.load(folder / form.path)) if isinstance(form, ValuesFile) else text
