"""The frontier of value against entropy, beside a list of all deterministic policies."""

import itertools

import numpy as np
import pytest
from brute_force import small_sources
from hypothesis import given
from hypothesis import strategies as st

import trajcode as tc
from trajcode.theory.frontier import discounted_entropy


def measure(mdp, policy, discount):
    """Value and entropy, by a dense solve."""
    mass, size = policy[mdp.state, mdp.action] * mdp.probability, mdp.n_states
    moves = np.zeros((size, size))
    np.add.at(moves, (mdp.state, mdp.next_state), mass * ~mdp.terminated)
    gains = [mdp.reward, -np.log2(np.where(mass > 0, mass, 1))]
    steps = np.column_stack([np.bincount(mdp.state, mass * gain, size) for gain in gains])
    return mdp.initial @ np.linalg.solve(np.eye(size) - discount * moves, steps)


def hull(mdp, discount):
    """By gift wrapping, from the best value to the fewest bits."""
    choices = itertools.product(np.eye(mdp.n_actions), repeat=mdp.n_states)
    points = np.array([measure(mdp, np.array(policy), discount) for policy in choices])
    best = points[points[:, 0] > points[:, 0].max() - 1e-9]
    vertices = [best[best[:, 1].argmin()]]
    while len(cheaper := points[points[:, 1] < vertices[-1][1] - 1e-9]):
        lost, saved = (vertices[-1] - cheaper).T
        steepest = cheaper[lost / saved < (lost / saved).min() + 1e-9]
        vertices.append(steepest[steepest[:, 1].argmin()])
    return np.array(vertices)


MODELS = st.one_of(
    small_sources(max_states=4).map(lambda source: source.mdp),
    st.builds(tc.random_mdp, st.integers(2, 4), st.just(3), st.integers(1, 3), st.integers(0, 999)),
)


@given(MODELS, st.sampled_from([0, 0.5, 0.9, 0.99]))
def test_it_is_the_hull_of_all_deterministic_policies(mdp, discount):
    points = tc.frontier(mdp, discount)
    found = np.array([(point.value, point.entropy) for point in points])
    assert found == pytest.approx(hull(mdp, discount), abs=1e-7)
    for point, place in zip(points, found, strict=True):
        assert measure(mdp, point.policy, discount) == pytest.approx(place, abs=1e-7)
        assert point.value_loss == pytest.approx(
            tc.value_loss(mdp, point.policy, discount), abs=1e-7
        )
        assert point.psi == tc.stochastic_complexity(tc.Source(mdp, point.policy))


@given(small_sources())
def test_no_random_policy_lies_below_it(source):
    value, bits = measure(source.mdp, source.policy, 0.9)
    assert discounted_entropy(source, 0.9) == pytest.approx(bits)
    values, least = np.array([(p.value, p.entropy) for p in tc.frontier(source.mdp, 0.9)][::-1]).T
    assert bits >= np.interp(value - 1e-9, values, least) - 1e-7


def test_a_deterministic_model_has_one_point(taxi):
    (point,) = tc.frontier(taxi.mdp)
    assert (point.entropy, point.value_loss) == (0, pytest.approx(0, abs=1e-9))


def test_fewer_points_are_some_of_the_vertices_with_both_ends():
    mdp = tc.random_mdp(12)
    every, few = ([round(p.value, 8) for p in tc.frontier(mdp, max_points=m)] for m in (None, 5))
    assert len(few) == 5 < len(every)
    assert {every[0], every[-1]} <= set(few) <= set(every)
