"""Made-up events of a camera that watches a moving bar drive cells that prefer one direction.

Usage: python moving_bar.py [FIGURE.png]. Each cell is excited by one pixel, and inhibited for a while by the pixel
next to it. A bar that comes from that side silences the cell before it arrives.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import petapy

WIDTH, HEIGHT, BAR, MS_PER_PIXEL, TURN = 32, 8, 4, 5, 200
random = np.random.default_rng(0)

# The bar moves right, and from the time TURN left. Its front edge makes ON events, and its back edge OFF events.
x, y, p, leftwards, _ = np.indices((WIDTH, HEIGHT, 2, 2, 3)).reshape(5, -1)
travelled = np.where(leftwards, WIDTH - 1 - x, x) + BAR * (1 - p)
ms = 10 + TURN * leftwards + MS_PER_PIXEL * travelled + random.normal(0, 0.5, len(x))
noise = random.integers([WIDTH, HEIGHT, 2 * TURN * 1000, 2], size=(300, 4)).T
fields = np.hstack([[x, y, (1000 * ms).astype(int), p], noise])
events = np.rec.fromarrays(fields, names="x,y,t,p")  # as Tonic gives them, with t in microseconds

model = petapy.Model(nx=WIDTH, ny=HEIGHT, dt=0.5, stopTime=2 * TURN)
model.add(petapy.SpikeLayer, "Camera", nf=2)
cells = np.arange(HEIGHT * WIDTH).reshape(HEIGHT, WIDTH)
on_pixels = 2 * cells + 1
for name, side in {"Right": 1, "Left": -1}.items():
    model.add(petapy.CurrentLIF, name, phase=1, tau=5, tauE=1, tauI=8)
    for channel, shift, weight, delay in [(0, 0, 2500, 0), (1, side, 1500, 2)]:
        pixels = on_pixels[:, 1 + shift : WIDTH - 1 + shift]
        wiring = {
            "sources": pixels.ravel(),
            "targets": cells[:, 1:-1].ravel(),
            "weight": weight,
            "delay": delay,
        }
        model.add(
            petapy.SparseConn, f"{name}{channel}", pre="Camera", post=name, channelCode=channel, **wiring
        )

with petapy.load(model, feed={"Camera": events}) as column:
    spikes = {name: column.record(name) for name in ("Camera", "Right", "Left")}
    voltage = column.record("Right", "V", neurons=[cells[4, 16]])
    column.run()

counts = {name: [len(spikes[name].between(t, t + TURN)) for t in (0, TURN)] for name in ("Right", "Left")}
for name, (to_right, to_left) in counts.items():
    print(f"{name} cells: {to_right} spikes as the bar moves right, and {to_left} as it moves left")

figure = Figure(figsize=(7, 5), layout="constrained")
camera, response, potential = figure.subplots(3, 1, sharex=True)
pixel, polarity = np.divmod(spikes["Camera"].neurons, 2)
for value, label, colour in [(1, "ON", "black"), (0, "OFF", "0.7")]:
    own = polarity == value
    camera.plot(spikes["Camera"].times[own], pixel[own] % WIDTH, ".", ms=3, color=colour, label=label)
for name in ("Right", "Left"):
    response.plot(spikes[name].times, spikes[name].neurons % WIDTH, ".", ms=3, label=name)
for axes, title in [(camera, "events"), (response, "cells")]:
    axes.set_ylabel("x")
    axes.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1))
voltage.plot(potential).set_ylabel("V of a Right cell (mV)")
picture = sys.argv[1] if len(sys.argv) > 1 else "moving_bar.png"
figure.savefig(picture, dpi=80)
print(f"Wrote {picture}")
