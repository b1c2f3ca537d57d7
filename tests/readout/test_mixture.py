import numpy as np

from streambls.readout.mixture import FOR_VALUES, reweigh


def test_one_huge_label_leaves_the_lead_where_it_is_and_a_few_hand_it_over():
    shares, leaders = np.array([0.98, 0.01, 0.01]), []
    for _ in range(3):
        reweigh(shares, np.array([1e6, 0.0, 1e6]), 1.0, FOR_VALUES)
        leaders.append(shares.argmax())
    assert (leaders[0], leaders[-1]) == (0, 1)
