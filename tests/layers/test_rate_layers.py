"""Layers with a V of their own, where PetaVision's own output is no guide."""

import numpy as np
import pytest

from petapy.errors import ModelError
from tests.support.sheets import assert_close, layer, link, random_sheet, running

DRIVE = {"Drive": link("IdentConn", "Source", "Cells")}


def test_a_cost_without_a_knee_is_zero(backend_name, tmp_path):
    layers = {"Cells": layer("FirmThresholdCostLayer", VThresh=0, InitVType="ZeroV")}
    with running(tmp_path, layers, backend=backend_name) as column:
        column.step()
        np.testing.assert_array_equal(column["Cells"].activity, 0)


def test_ista_takes_an_empty_probe_name_as_none(backend_name, tmp_path):
    cells = layer("ISTALayer", VThresh=0.25, AMin=0, valueV=1, timeConstantTau=2, adaptiveTimeScaleProbe="")
    with running(tmp_path, {"Source": random_sheet(), "Cells": cells}, DRIVE, backend_name) as column:
        column.step()
        assert_close(column["Cells"].V, 1 + (column["Source"].activity - 0.25) / 2)


@pytest.mark.parametrize(
    ("triggers", "cycle"), [("ACA", "A -> A"), ("BCA", "A -> B -> C -> A"), ("BCB", "B -> C -> B")]
)
def test_a_cycle_of_triggers_is_named(triggers, cycle, tmp_path):
    layers = {name: layer("HyPerLayer", triggerLayerName=x) for name, x in zip("ABC", triggers, strict=True)}
    with pytest.raises(ModelError, match=f"it triggers itself: {cycle}"):
        running(tmp_path, layers)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (layer("PtwiseProductLayer"), "needs a connection with channelCode = 1"),
        (layer("PtwiseQuotientLayer"), "needs a connection with channelCode = 1"),
        (layer("ISTALayer"), "needs a finite VThresh"),
        (layer("MaskLayer", maskMethod="maskFeatures", featureIdxs=[1]), "whole numbers from 0 to 0"),
        (layer("MaskLayer", maskMethod="layer", maskLayerName="Firm"), "or that with nf = 1"),
        (layer("DependentFirmThresholdCostLayer", originalLayerName="Soft"), "AShift = 0"),
        (layer("DependentFirmThresholdCostLayer", originalLayerName="Firm", VWidth=1), "VWidth must be 0.5"),
        (layer("ScaleXLayer", scaleFactorMin=0, scaleFactorMax=1), "at least 0.01"),
    ],
)
def test_settings_without_a_meaning_are_refused(cells, message, tmp_path):
    layers = {
        "Source": random_sheet(),
        "Soft": layer("ANNLayer", VThresh=1, AMin=0, AShift=1),
        "Firm": layer("ANNLayer", nf=2, VThresh=1, AMin=0, VWidth=0.5),
        "Cells": cells,
    }
    with pytest.raises(ModelError, match=message):
        running(tmp_path, layers, DRIVE)
