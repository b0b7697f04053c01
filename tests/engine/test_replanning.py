"""Planning the steps anew, as setting a parameter or starting a recording does, must not use up memory."""

import gc
from contextlib import chdir

import pytest

from petapy.ir.fields import Field
from tests.support.keyword_models import copy_model, covering
from tests.support.running import open_column


def fields_after_replanning(column):
    column.stepper.forget_plans()
    column.step(12)
    gc.collect()
    return sum(issubclass(type(x), Field) for x in gc.get_objects())


@pytest.mark.slow
@pytest.mark.parametrize("name", covering())
def test_no_field_outlives_its_plan(name, backend_name, tmp_path):
    model = tmp_path / "model" / copy_model(name, tmp_path / "model")
    with chdir(model.parent), open_column(model, backend_name) as column:
        counts = [fields_after_replanning(column) for _ in range(3)]
    assert counts[2] <= counts[1]
