"""A coding problem on random data."""

import numpy as np

from petapy.gpu_check.samples import Samples, centred, holding
from petapy.ir.descent import descent
from petapy.ir.fields import Field
from petapy.ir.ops import Op
from petapy.ir.solving import CodingProblem, SolveCode

# Few, so that rounding cannot send two back ends different ways.
_ITERATIONS = 4


def solving(samples: Samples, *, positive: bool) -> list[Op]:
    """The mask hides all of the first image, which is thus finished while the others go on."""
    image, code, taps, each = (3, 10, 14, 3), (3, 5, 7, 37), 6, (3, 1, 1, 1)
    known = samples.random.random((*image[:3], 1)) < np.reshape([0, 0.7, 1], each)
    problem = CodingProblem(
        input=samples.framed("input", image),
        mask=holding("mask", known.astype(np.float32)),
        weights=samples.filter("weights", (code[3], taps, taps, image[3])),
        y=centred(code[1], image[1], taps),
        x=centred(code[2], image[2], taps),
        threshold=holding("threshold", np.full((1, 1, 1, 1), 4, np.float32)),
        tol=holding("tol", np.full((1, 1, 1, 1), 0.01, np.float32)),
        positive=positive,
        most_iterations=_ITERATIONS,
        code=samples.framed("code", code),
        residual=samples.view("residual", image),
        excess=Field("excess", each).view(),
        iterations=Field("iterations", each, np.int32).view(),
        finished=Field("finished", each, np.int32).view(),
    )
    return [SolveCode(problem, descent(problem))]
