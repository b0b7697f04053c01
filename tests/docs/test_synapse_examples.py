"""The examples of synapses do what the manual says."""


def test_the_depressing_synapse_follows_its_closed_form(run):
    assert run("depressing_synapse")["error"] < 1e-7


def test_the_rewarded_synapse_wins(run):
    example = run("rewarded_synapse")
    # Averaged over the last third of the run, since rewards keep shaking all weights.
    chosen, others = (example[name][-10:].mean(axis=0) for name in ("chosen", "others"))
    assert chosen > max(others.max(), 3 * others.mean())
