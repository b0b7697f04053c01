"""PyTorch's side of shapes.py. It tries both memory formats, and the faster counts."""

import sys

import torch
import turns
from torch.nn import functional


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


def prepare(question):
    layer, direction = question
    return None, [
        operations(layer, form)[direction] for form in (torch.channels_last, torch.contiguous_format)
    ]


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    with torch.inference_mode():
        turns.serve(prepare)
