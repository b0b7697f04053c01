"""Run with a model of test_spike_exchange.py, alone or under mpiexec."""

import json
import sys

import numpy as np

import petapy
from petapy.parallel.joining import join_world

world, random = join_world(), np.random.default_rng(1)
with petapy.load(sys.argv[1], output="output", mpi=True, backend="cpu", threads=1) as column:
    many, sheet, synapses = column["Many"], column["Sheet"], column["SheetToMany"]
    column.step(7)
    many.activity = random.random((2, 1, 1, 101)) < 0.5
    sheet.V = random.uniform(-60, -45, (4, 10, 2))
    column.step(3)
    many.V = many.V + many.own_neurons / 20
    many.current = random.uniform(0, 300, 101)
    synapses.matrix = 2 * synapses.matrix
    column.step(20)
    column["ManyToFew"].matrix = 50 * (random.random((101, 7)) < 0.5)
    column.step(20)
    column.checkpoint("steered")
    # So that the messages have grown to their size.
    many.activity = 1
    column.step(1)
    before = world.traffic().get("spikes", (0, 0))[0]
    column._engine.step(200)  # in one stretch, whatever the clock says
    if world.rank == 0:
        print(json.dumps({"exchanges in 200 steps": world.traffic().get("spikes", (0, 0))[0] - before}))
