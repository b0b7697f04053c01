"""PyTorch's side of shapes.py: reads one case a line, as JSON, and answers with its best time in seconds.

It tries both memory formats and reports the faster.
"""

import json
import sys
import time

import torch
from torch.nn import functional


def best_seconds(function, budget):
    function()
    times = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def operations(layer, memory_format):
    geometry = {"stride": layer["stride"], "padding": layer["padding"]}
    wide = torch.randn(layer["batch"], layer["channels"], *layer["size"])
    weights = torch.randn(layer["features"], layer["channels"], *layer["patch"])
    code = functional.conv2d(wide, weights, **geometry)
    code *= torch.rand_like(code) < layer["density"]
    wide, weights, code = (x.contiguous(memory_format=memory_format) for x in (wide, weights, code))
    return {
        "forward": lambda: functional.conv2d(wide, weights, **geometry),
        "backward": lambda: functional.conv_transpose2d(code, weights, **geometry),
        "gradient": lambda: torch.nn.grad.conv2d_weight(wide, weights.shape, code, **geometry),
    }


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    formats = (torch.channels_last, torch.contiguous_format)
    with torch.inference_mode():
        for line in sys.stdin:
            layer, direction, budget = json.loads(line)
            print(min(best_seconds(operations(layer, f)[direction], budget / 2) for f in formats), flush=True)
