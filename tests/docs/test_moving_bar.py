"""The cells of the example prefer one direction each."""


def test_each_kind_of_cell_answers_to_its_own_direction(run):
    example = run("moving_bar")
    assert len(example["spikes"]["Camera"]) == len(example["events"])
    for preferred, opposite in (example["counts"]["Right"], example["counts"]["Left"][::-1]):
        assert preferred > 200
        assert opposite < preferred / 20
