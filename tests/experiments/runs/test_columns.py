import numpy as np
import pandas as pd

from batchcast.experiments.runs._columns import Groups


def test_groups_come_in_the_order_of_their_keys_and_pass_over_nan():
    groups = Groups(pd.Categorical(["b", None, "a", "b", "a"]), np.array([1, 1, np.nan, 1, 2]))
    values = np.array([np.nan, 2, np.nan, 4, 5])
    assert groups.of_row.tolist() == [2, 3, 1, 2, 0]
    assert groups.first_rows.tolist() == [4, 2, 0, 1]
    assert groups.sum(values).tolist() == [5, 0, 4, 2]
    np.testing.assert_equal(groups.max(values), [5, np.nan, 4, 2])


def test_many_keys_with_many_values_do_not_overflow():
    keys = [np.random.default_rng(seed).permutation(10_000) for seed in range(7)]
    assert Groups(*keys).of_row.tolist() == keys[0].tolist()
