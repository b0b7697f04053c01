"""A connection with several arbors delivers the sum of what each would deliver alone."""

import numpy as np
import pytest

from tests.support.sheets import assert_close, fixed, layer, link, random_sheet, running

DELAYS = [0, 2, 1]


@pytest.mark.parametrize(("scale", "nyp", "mirrored"), [(1, 3, False), (0.5, 2, True), (2, 4, False)])
def test_arbors_add_up_in_both_directions(scale, nyp, mirrored, backend_name, tmp_path):
    sides = {"Pre": {"nf": 2}, "Post": {"nf": 3, "nyScale": scale}}
    layers, connections = {}, {}
    for side, shape in sides.items():
        layers[f"{side}Drive"] = random_sheet(**shape)
        layers[side] = layer("LeakyIntegrator", InitVType="ZeroV", mirrorBCflag=mirrored, **shape)
        layers |= {side + way: layer("HyPerLayer", phase=1, **shape) for way in ("Together", "Apart")}
        connections[f"Drive{side}"] = link("IdentConn", f"{side}Drive", side)
    for name, way, delay in [("All", "Together", DELAYS), *((f"Arbor{d}", "Apart", d) for d in DELAYS)]:
        connections[name] = fixed(
            "Pre", f"Post{way}", nxp=3, nyp=nyp, delay=delay, numAxonalArbors=np.size(delay)
        )
        connections[f"{name}Back"] = link(
            "TransposeConn", "Post", f"Pre{way}", originalConnName=name, delay=delay
        )
    with running(tmp_path, layers, connections, backend_name) as column:
        for arbor, delay in enumerate(DELAYS):
            column[f"Arbor{delay}"].weights.data = column["All"].weights.data[arbor]
        for _ in range(4):
            column.step()
            for side in sides:
                expected = column[f"{side}Apart"].activity
                assert_close(
                    column[f"{side}Together"].activity / abs(expected).max(), expected / abs(expected).max()
                )
