"""The standard cells, against closed forms and SciPy's integrator."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import exprel

import petapy

DT = 0.1
# The step that receives the one input spike. It counts from the start of that step.
ARRIVAL = 10


def column_of(kind, backend="numpy", dt=DT, weights=(), **parameters):
    """A layer N. Each of the weights reaches its channel once."""
    model = petapy.Model(nx=1, ny=1, dt=dt, randomSeed=1)
    model.add(petapy.ArrayLayer, "Input")
    model.add(kind, "N", phase=1, **parameters)
    for channel, weight in enumerate(weights):
        ends = {"preLayerName": "Input", "postLayerName": "N"}
        model.add(petapy.RescaleConn, f"Channel{channel}", channelCode=channel, scale=weight, **ends)
    column = petapy.load(model, backend=backend)
    column["Input"].activity = 0
    return column


def history(column, steps):
    """V and A of the first neuron after each step."""
    potentials, spikes = [], []
    with column:
        for step in range(steps):
            if step in (ARRIVAL, ARRIVAL + 1):
                column["Input"].activity = float(step == ARRIVAL)
            column.step()
            potentials.append(column["N"].V.flat[0])
            spikes.append(column["N"].activity.flat[0])
    return np.array(potentials), np.array(spikes)


def since_arrival(steps):
    return np.maximum(np.arange(1, steps + 1) - ARRIVAL, 0) * DT


@pytest.mark.parametrize("tau_i", [0.5, 10, 30])
def test_exponential_currents_are_exact(backend_name, tau_i):
    column = column_of(petapy.CurrentLIF, backend_name, weights=(400, 90), tauE=2, tauI=tau_i, current=100)
    t, now = since_arrival(120), np.arange(1, 121) * DT

    def response(tau):
        return t * np.exp(-t / 10) * exprel(t / 10 - t / tau) / 250

    wanted = -65 + 4 * (1 - np.exp(-now / 10)) + 400 * response(2) - 90 * response(tau_i)
    np.testing.assert_allclose(history(column, 120)[0], wanted, atol=1e-4, rtol=0)


def test_a_negative_weight_is_as_one_on_channel_1():
    negative, inhibitory = (
        history(column_of(petapy.CurrentLIF, weights=x), 40)[0] for x in [(-90,), (0, 90)]
    )
    assert negative.min() < -65.3
    np.testing.assert_array_equal(negative, inhibitory)


def test_an_instant_synapse_jumps_and_leaks(backend_name):
    column = column_of(
        petapy.CurrentLIF, backend_name, weights=(5, 2), synapseType="instant", Vrest=0, Vth=20
    )
    t = since_arrival(50)
    np.testing.assert_allclose(
        history(column, 50)[0], np.where(t > 0, 3 * np.exp(-(t - DT) / 10), 0), atol=1e-5
    )


@pytest.mark.parametrize(("held_steps", "spikes_at"), [(ARRIVAL - 1, [0, ARRIVAL]), (ARRIVAL, [0])])
def test_an_instant_input_is_lost_while_the_cell_is_refractory(held_steps, spikes_at):
    settings = {"synapseType": "instant", "valueV": -40, "refractoryPeriod": held_steps * DT}
    potentials, spikes = history(column_of(petapy.CurrentLIF, weights=(15,), **settings), 30)
    assert list(np.flatnonzero(spikes)) == spikes_at
    assert (potentials == -65).all()


@pytest.mark.parametrize("kind", ["CurrentLIF", "ConductanceLIF"])
def test_a_steady_current_gives_the_interval_of_theory(kind, backend_name):
    column = column_of(getattr(petapy, kind), backend_name, current=900, Vreset=-60)
    climb = 10 * np.log((36 - 5) / (36 - 15))
    assert set(np.diff(np.flatnonzero(history(column, 250)[1]))) == {np.ceil(climb / DT) + 20}


def test_conductances_follow_scipy(backend_name):
    column = column_of(petapy.ConductanceLIF, backend_name, weights=(100, 700), tauE=5, tauI=10, current=50)

    def change(t, V):
        synaptic = 100 * np.exp(-t / 5) * (0 - V) + 700 * np.exp(-t / 10) * (-80 - V)
        return (-65 - V) / 10 + (synaptic + 50) / 250

    t, first = since_arrival(150)[ARRIVAL:], -65 + 2 * (1 - np.exp(-ARRIVAL * DT / 10))
    wanted = solve_ivp(change, (0, t[-1]), [first], t_eval=t, rtol=1e-9, atol=1e-9).y[0]
    np.testing.assert_allclose(history(column, 150)[0][ARRIVAL:], wanted, atol=5e-3, rtol=0)


def spike_times_by_scipy(change, state, level, reset, duration):
    def crossing(t, y):
        return y[0] - level

    crossing.terminal, crossing.direction = reset is not None, 1
    times = [0.0]
    while True:
        found = solve_ivp(change, (times[-1], duration), state, events=crossing, rtol=1e-8, atol=1e-8)
        times += list(found.t_events[0])
        if found.status != 1:
            return np.array(times[1:])
        state = reset(found.y[:, -1])


def adex(t, y):
    upswing = 2 * np.exp((min(y[0], -25) + 50.4) / 2)
    return [(-70.6 - y[0] + upswing) / 9.3667 + (1200 - y[1]) / 281, (4 * (y[0] + 70.6) - y[1]) / 144]


def izhikevich(t, y):
    return [0.04 * y[0] ** 2 + 5 * y[0] + 140 - y[1] + 30, 0.02 * (0.2 * y[0] - y[1])]


def gate_rates(V):
    opening = [0.1 * (V + 40) / (1 - np.exp(-(V + 40) / 10)), 0.07 * np.exp(-(V + 65) / 20)]
    opening.append(0.01 * (V + 55) / (1 - np.exp(-(V + 55) / 10)))
    closing = [4 * np.exp(-(V + 65) / 18), 1 / (1 + np.exp(-(V + 35) / 10)), 0.125 * np.exp(-(V + 65) / 80)]
    return np.array(opening), np.array(closing)


def squid(t, y):
    """For each cm², as in the textbooks."""
    (V, m, h, n), (opening, closing) = y, gate_rates(y[0])
    current = 10 - 120 * m**3 * h * (V - 50) - 36 * n**4 * (V + 77) - 0.3 * (V + 54.4)
    return [current, *(opening * (1 - y[1:]) - closing * y[1:])]


RESTING_GATES = gate_rates(-65)[0] / sum(gate_rates(-65))
NONLINEAR = {
    "AdEx": ({"current": 1200}, adex, [-70.6, 0], -25, lambda y: [-70.6, y[1] + 80.5]),
    "Izhikevich": (
        {"current": 30},
        izhikevich,
        [-70, -14],
        30,
        lambda y: [-65, y[1] + 8],
    ),
    "HodgkinHuxley": ({"current": 1000}, squid, [-65, *RESTING_GATES], -20, None),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", NONLINEAR)
def test_a_nonlinear_cell_spikes_when_scipy_says(kind, backend_name):
    parameters, *problem = NONLINEAR[kind]
    wanted, dt = spike_times_by_scipy(*problem, 35), 0.025
    spikes = history(column_of(getattr(petapy, kind), backend_name, dt, **parameters), 1400)[1]
    found = (np.flatnonzero(spikes) + 1) * dt
    assert len(wanted) >= 3
    # A spike counts at the end of its step, and the reset waits until then.
    np.testing.assert_allclose(np.diff(found, prepend=0), np.diff(wanted, prepend=0), atol=2 * dt, rtol=0)


@pytest.mark.parametrize(("kind", "rest"), [("AdEx", -70.6), ("Izhikevich", -70), ("HodgkinHuxley", -65)])
def test_a_cell_starts_at_rest_and_stays(kind, rest):
    np.testing.assert_allclose(history(column_of(getattr(petapy, kind)), 50)[0], rest, atol=2e-3, rtol=0)


def test_hodgkin_huxley_has_no_poles(backend_name):
    with column_of(petapy.HodgkinHuxley, backend_name, nf=2, valueV=np.array([-40.0, -55.0])) as column:
        column.step(3)
        assert np.isfinite(column["N"].V).all()


def test_the_first_potential_follows_the_resting_one_or_a_distribution():
    with column_of(petapy.CurrentLIF, nf=2, Vrest=np.array([-60.0, -70.0])) as column:
        assert column["N"].V.ravel().tolist() == [-60, -70]
    with column_of(petapy.CurrentLIF, nf=4000, valueV={"normal": [-58, 5]}) as column:
        assert (column["N"].V.mean(), column["N"].V.std()) == pytest.approx((-58, 5), abs=0.3)


@pytest.mark.parametrize(
    "rate", [900, 20_000, 1e6, np.full(1, 20_000.0), {"ramp": {0: 0, 2: 40_000}}], ids=str
)
def test_the_poisson_drive_has_its_rate_and_a_fano_factor_of_1(rate, backend_name):
    counting = {"synapseType": "instant", "tau": 1e9, "Vrest": 0, "Vth": 1e9, "poissonWeight": 0.5}
    with column_of(petapy.CurrentLIF, backend_name, nf=5000, poissonRate=rate, **counting) as column:
        column.step(20)
        counts = 2 * column["N"].V
    mean = np.arange(1, 21).sum() * 0.2 if isinstance(rate, dict) else np.max(rate) * 0.002
    assert counts.mean() == pytest.approx(mean, abs=4 * np.sqrt(mean / 5000))
    assert counts.var() / counts.mean() == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("CurrentLIF", {"Vrest": 0}, "Vreset must be below Vth"),
        ("AdEx", {"Vreset": 5}, "Vreset must be below Vpeak"),
        ("ConductanceLIF", {"poissonWeight": -1}, "must not be negative"),
        ("HodgkinHuxley", {"dt": 1}, "Set dt to 0.1 or less"),
    ],
)
def test_a_cell_that_cannot_work_is_refused(kind, parameters, message):
    with pytest.raises(petapy.ModelError, match=message):
        column_of(getattr(petapy, kind), **parameters)


def inhibited(kind, **weights):
    model = petapy.Model(nx=1, ny=1, dt=DT, randomSeed=1)
    model.add(kind, "N", nf=9)
    model.add(petapy.SparseConn, "NToN", channelCode=1, probability=1, **weights)
    return petapy.load(model, backend="numpy")


@pytest.mark.parametrize(("weight", "words"), [(-5, "weight is -5, but"), ({"normal": [1, 5]}, "min: 0")])
def test_a_conductance_is_never_negative(weight, words):
    with pytest.raises(petapy.ModelError, match=words):
        inhibited(petapy.ConductanceLIF, weight=weight)
    inhibited(petapy.CurrentLIF, weight=weight).close()


@pytest.mark.parametrize(
    ("matrix", "words"), [(-np.eye(9), "takes conductances"), (2, "must have the shape")]
)
def test_nor_can_one_be_assigned(matrix, words):
    with inhibited(petapy.AdEx, weight=1) as column, pytest.raises(ValueError, match=words):
        column["NToN"].matrix = matrix


def test_a_cell_does_not_hold_its_spike_between_triggers():
    with pytest.raises(petapy.ModelError, match="send its last spike again"):
        column_of(petapy.CurrentLIF, triggerLayerName="Input")
