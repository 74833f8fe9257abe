import numpy as np
import pytest
from brute_force import all_logs, as_columns, small_sources
from hypothesis import given
from hypothesis import strategies as st

import trajcode as tc
from trajcode.codes.paths import Draws, all_paths, longest_listable, to_path, to_trajectory
from trajcode.theory.trellis import Layers


@given(small_sources(), st.integers(1, 3))
def test_listed_paths_are_the_law_of_trajectories(source, n):
    law, paths = all_logs(source, n), all_paths(source, n)
    layers = Layers.of(source.graph())
    assert len(paths.rows) == len(law)
    assert longest_listable(source, n, len(law)) == n > longest_listable(source, n, len(law) - 1)
    for path, probability in list(zip(*paths, strict=True))[:: 1 + len(law) // 20]:
        rows = tuple(zip(*(c.tolist() for c in to_trajectory(source, path).values()), strict=True))
        assert probability == pytest.approx(law[rows])
        assert layers.probability[layers.edges(path)].prod() == pytest.approx(law[rows])
        assert np.array_equal(to_path(source, as_columns(rows)), path)


@given(small_sources(), st.data())
def test_exactly_the_impossible_trajectories_are_refused(source, data):
    row = st.tuples(st.integers(0, 2), st.integers(0, 1), st.sampled_from([0.0, 1.0]))
    law = all_logs(source, 2)
    for rows in data.draw(st.lists(st.tuples(row, row), min_size=10, max_size=10)):
        if rows in law:
            assert len(to_path(source, as_columns(rows))) == 2
        else:
            with pytest.raises(tc.ImpossibleStepError):
                to_path(source, as_columns(rows))


def test_too_many_paths_are_refused_with_the_length_that_works(taxi):
    with pytest.raises(tc.LimitError, match="n = 3 would work"):
        all_paths(taxi, 10**6)
    assert len(all_paths(taxi, 3).rows) == 300 * 6**3


@given(small_sources(), st.integers(1, 4))
def test_each_draw_is_priced_alone(source, n):
    for path, bits in zip(*Draws.of(source, n, 4, seed=0), strict=True):
        assert bits == pytest.approx(tc.information(source, to_trajectory(source, path)))
