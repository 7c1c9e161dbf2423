import itertools
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize

from cwmix.arrays import take
from cwmix.covariance.eigen import CODES, Eigen
from cwmix.covariance.ratio import truncate
from cwmix.errors import InputError
from tests.support import REPOSITORY

MCLUST = json.loads(Path(__file__).with_name("test_eigen_mclust.json").read_text())
BOUNDS = [(math.inf, False), (3.0, False), (3.0, True)]
STRUCTURES = [Eigen(code, *bound) for bound in BOUNDS for code in CODES]
UNIT_FREE = ["EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVV", "VVV"]


def label(structure):
    return f"{structure.code}-{structure.max_ratio:g}{'-relative' * structure.relative}"


every_structure = pytest.mark.parametrize("structure", STRUCTURES, ids=label)


def simulate(seed, starts=3, k=3, d=3):
    rng = np.random.default_rng(seed)
    scales = np.exp(rng.normal(0, 0.6, (starts, k, 1, d)) + rng.normal(0, 0.4, (starts, k, 1, 1)))
    rows = rng.normal(size=(starts, k, 2 * d + 6, d)) * scales
    rows = rows @ (np.eye(d) + rng.normal(0, 0.6 / d**0.5, (d, d)))
    return rng.uniform(5, 50, (starts, k)), rows.swapaxes(2, 3) @ rows / rows.shape[2]


def fit(structure, mass, scatter, state=None, calls=1):
    with np.errstate(all="ignore"):
        for _ in range(calls):
            state = structure.fit(mass, np.zeros(scatter.shape[:3]), scatter, state)
    return state


def loss(mass, scatter, covariance):
    misfit = np.linalg.solve(covariance, scatter).trace(0, -2, -1)
    return (mass * (np.linalg.slogdet(covariance)[1] + misfit)).sum(-1) / mass.sum(-1)


def assert_allowed(structure, state):
    """The letters and the bound, checked from their definitions."""
    volume, shape, orientation = structure.code
    for start, covariance in enumerate(state["covariance"]):
        values = np.linalg.eigvalsh(covariance)
        volumes = np.exp(np.log(values).mean(1))
        scaled = covariance / volumes[:, None, None]
        if volume == "E":
            assert_allclose(volumes, volumes[0], rtol=1e-8)
        if shape != "V":
            assert np.allclose(
                values / volumes[:, None], 1 if shape == "I" else values[0] / volumes[0]
            )
            assert orientation == "V" or np.allclose(scaled, scaled[0])
        if orientation == "I":
            assert np.allclose(scaled, scaled * np.eye(len(scaled[0])))
        if orientation == "E":
            assert np.allclose(scaled @ scaled[:, None], scaled[:, None] @ scaled)
        if not structure.relative:
            ratio = values.max() / values.min()
        elif "reference" in state:
            values = np.linalg.eigvals(np.linalg.solve(state["reference"][start], covariance)).real
            ratio = values.max() / values.min()
        elif orientation == "V":
            ratio = (values / values[:, None]).max()
        else:
            ratio = np.linalg.eigvals(np.linalg.solve(covariance, covariance[:, None])).real.max()
        assert ratio <= structure.max_ratio * (1 + 1e-8)


def general_optimum(structure, mass, scatter):
    """The least loss that SLSQP finds over log eigenvalues, angles and the reference."""
    volume, shape, orientation = structure.code
    k, d, _ = scatter.shape
    copies, below = {"I": 0, "E": 1, "V": k}, np.tril_indices(d, -1)
    by_axis = structure.relative and structure.code not in ("EVV", "VVV")
    sizes = [copies[volume], copies[shape] * (d - 1), copies[orientation] * len(below[0]), d, d * d]
    axes = np.eye(d) if orientation == "I" else np.linalg.eigh(scatter.mean(0))[1]
    # Tied eigenvalues make saddles, so a free reference starts from the pooled scatter.
    root = np.eye(d)
    if structure.relative and not by_axis:
        root = np.linalg.cholesky(np.average(scatter, 0, mass))
    if orientation == "V":
        axes = np.linalg.eigh(np.linalg.solve(root, scatter) @ np.linalg.inv(root).T)[1]

    def unpack(x):
        volumes, shapes, angles, floors, stretch = np.split(x, np.cumsum(sizes)[:-1])
        logs = np.zeros((k, d)) + volumes[:, None]
        if len(shapes):
            logs += shapes.reshape(-1, d - 1) @ np.diff(np.eye(d), axis=0)
        return logs, angles, floors if by_axis else floors[0], stretch.reshape(d, d)

    def objective(x):
        logs, angles, _, stretch = unpack(x)
        frames = axes
        if len(angles):
            lower = np.zeros((copies[orientation], d, d))
            lower[:, *below] = angles.reshape(len(lower), -1)
            frames = axes @ expm(lower - lower.swapaxes(1, 2))
        if structure.relative and not by_axis:
            frames = root @ expm(stretch) @ frames
        return loss(mass, scatter, frames * np.exp(logs)[:, None] @ frames.swapaxes(-1, -2))

    def room(x):
        logs, _, floors, _ = unpack(x)
        return np.append(logs - floors, floors + np.log(structure.max_ratio) - logs)

    constraints = [{"type": "ineq", "fun": room}] if structure.max_ratio < math.inf else []
    start = np.random.default_rng(0).normal(0, 0.1, sum(sizes))
    options = {"ftol": 1e-11, "maxiter": 300}
    return minimize(objective, start, method="SLSQP", constraints=constraints, options=options).fun


@every_structure
def test_reaches_the_optimum_of_a_general_optimiser(structure):
    mass, scatter = simulate(1, starts=1)
    state = fit(structure, mass, scatter, calls=25)
    assert_allowed(structure, state)
    expected = general_optimum(structure, mass[0], scatter[0])
    assert loss(mass, scatter, state["covariance"])[0] == pytest.approx(expected, abs=1e-7)


def penguin_moments(units):
    penguins = pd.read_csv(REPOSITORY / "data/penguins.csv")
    x = penguins.iloc[:, 2:6].dropna()
    groups = (x if units == "raw" else x / x.std()).groupby(penguins["species"])
    scatter = groups.cov(ddof=0).to_numpy().reshape(1, 3, 4, 4)
    return groups.size().to_numpy(float)[None], scatter


@pytest.mark.parametrize("units", ["raw", "standardized"])
@pytest.mark.parametrize("code", CODES)
def test_matches_mclust_on_penguins(code, units):
    mass, scatter = penguin_moments(units)
    covariance = fit(Eigen(code), mass, scatter, calls=10)["covariance"]
    expected = np.array(MCLUST[units][code])
    assert loss(mass, scatter, covariance) <= loss(mass, scatter, expected) + 1e-9
    # For VVE, mclust stops 0.15 to 0.2 short of the optimum in log-likelihood.
    if code != "VVE":
        assert np.allclose(np.linalg.eigvals(np.linalg.solve(expected, covariance)), 1, atol=1e-4)


@pytest.mark.parametrize("code", ["EVE", "VVE"])
def test_common_axes_converge_at_once_in_grams_and_millimetres(code):
    mass, scatter = penguin_moments("raw")
    first, last = (fit(Eigen(code), mass, scatter, calls=n)["covariance"] for n in (1, 50))
    assert loss(mass, scatter, first) < loss(mass, scatter, last) + 1e-8


def test_codes_and_parameter_counts_match_mclust():
    assert list(CODES) == list(MCLUST["raw"])
    for size, counts in MCLUST["counts"].items():
        k, d = map(int, size.split(","))
        assert {code: Eigen(code).n_params(k, d, {}) for code in CODES} == counts


@every_structure
def test_never_worse_than_a_reordered_state_fitted_to_other_data(structure):
    state = fit(structure, *simulate(0, starts=6, k=4, d=4))
    for seed in range(1, 5):
        mass, scatter = simulate(seed, starts=6, k=4, d=4)
        previous = {key: value[:, [2, 0, 0, 3]] for key, value in state.items()}
        state = fit(structure, mass, scatter, previous)
        again = fit(structure, mass, scatter, state)
        losses = [loss(mass, scatter, each["covariance"]) for each in (previous, state, again)]
        assert (np.diff(losses, axis=0) < 1e-10).all()
        assert_allowed(structure, state)


@every_structure
@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0])
def test_a_bad_start_fails_alone(structure, bad):
    mass, scatter = simulate(2)
    expected = fit(structure, mass[1:], scatter[1:], calls=2)["covariance"]
    scatter[0] = bad
    covariance = fit(structure, mass, scatter, calls=2)["covariance"]
    assert_allclose(covariance[1:], expected, atol=1e-7)
    assert not (np.isfinite(covariance[0]).all() and covariance[0].any())


@pytest.mark.parametrize("structure", STRUCTURES[len(CODES) :], ids=label)
def test_a_bound_holds_up_collapsed_components(structure):
    mass, scatter = simulate(3, k=4)
    scatter[:, 0] = 0.0
    scatter[:, 1] = np.outer([1.0, 2.0, 0.0], [1.0, 2.0, 0.0])
    first = fit(structure, mass, scatter)
    state = fit(structure, mass, scatter, first, calls=3)
    assert_allowed(structure, state)
    losses = [loss(mass, scatter, each["covariance"]) for each in (first, state)]
    assert (losses[1] < losses[0] + 1e-9).all()
    assert np.linalg.eigvalsh(state["covariance"]).min() > 1e-4
    assert structure.rows_needed(3) == 0


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("code", CODES)
def test_a_slack_bound_changes_nothing_and_a_ratio_of_one_equalises(code, relative):
    mass, scatter = simulate(4)
    slack = Eigen(code, 1e6, relative)
    state = fit(slack, mass, scatter, calls=2)
    assert_allclose(
        state["covariance"], fit(Eigen(code), mass, scatter, calls=2)["covariance"], atol=1e-9
    )
    assert "max_ratio=1e+06; the bound is not active" in slack.notes(take(state, [0]))[0]

    simplest = Eigen("EEV" if code in ("EEV", "VEV") else code.replace("V", "E"))
    expected = fit(simplest if relative else Eigen("EII"), mass, scatter)["covariance"]
    tight = fit(Eigen(code, 1, relative), mass, scatter, calls=2)["covariance"]
    assert_allclose(loss(mass, scatter, tight), loss(mass, scatter, expected), atol=1e-8)


@pytest.mark.parametrize("bound", [BOUNDS[0], BOUNDS[2]])
@pytest.mark.parametrize("code", UNIT_FREE)
def test_units_of_columns_do_not_matter(code, bound):
    mass, scatter = simulate(5)
    units = np.outer([1e-9, 1e9, 1.0], [1e-9, 1e9, 1.0])
    plain = fit(Eigen(code, *bound), mass, scatter, calls=3)["covariance"]
    scaled = fit(Eigen(code, *bound), mass, scatter * units, calls=3)["covariance"]
    assert_allclose(scaled / units, plain, atol=1e-6)


@every_structure
def test_a_common_factor_does_not_matter_in_fifty_dimensions(structure):
    mass, scatter = simulate(6, starts=1, k=2, d=50)
    factors = np.array([1.0, 1e-60, 1e60])[:, None, None, None]
    covariance = fit(structure, mass.repeat(3, 0), scatter * factors)["covariance"] / factors
    assert np.ptp(loss(mass, scatter, covariance)) < 1e-6


@pytest.mark.parametrize("code", ["EVE", "VVE", "EEV", "VEV"])
def test_axes_stay_accurate_when_variables_differ_in_scale(code):
    mass, scatter = simulate(7, d=4)
    units = np.outer([1e-4, 1.0, 1e4, 1e-2], [1e-4, 1.0, 1e4, 1e-2])
    same = scatter[:, :1].repeat(3, 1)
    assert_allclose(fit(Eigen(code), mass, same * units)["covariance"] / units, same, atol=1e-6)


@pytest.mark.parametrize("outer", STRUCTURES, ids=label)
def test_adopts_every_structure_it_contains(outer, fitted_states):
    mass, scatter, states = fitted_states
    assert outer.contains(outer)
    for inner, state in states.items():
        if outer.contains(inner):
            adopted = outer.adopt(inner, state)
            assert_allclose(adopted["covariance"], state["covariance"])
            assert_allowed(outer, adopted)
            refitted = fit(outer, mass, scatter, adopted)
            assert list(refitted) == list(adopted)
            before = loss(mass, scatter, state["covariance"])
            assert (loss(mass, scatter, refitted["covariance"]) < before + 1e-10).all()


@pytest.fixture(scope="module")
def fitted_states():
    mass, scatter = simulate(8, starts=2)
    return mass, scatter, {each: fit(each, mass, scatter, calls=3) for each in STRUCTURES}


def test_contains_misses_no_nesting(fitted_states):
    for outer, inner in itertools.product(map(Eigen, CODES), repeat=2):
        if not outer.contains(inner):
            with pytest.raises(AssertionError):
                assert_allowed(outer, fitted_states[2][inner])


def test_only_unbounded_full_matrices_contain_other_families():
    other, state = object(), {"covariance": simulate(0)[1], "loadings": np.ones((3, 3, 3, 1))}
    assert [each for each in STRUCTURES if each.contains(other)] == [Eigen("VVV")]
    assert list(Eigen("VVV").adopt(other, state)) == ["covariance"]


@pytest.mark.parametrize("bound", BOUNDS)
def test_one_variable_is_pooling_or_plain_truncation(bound):
    mass, scatter = simulate(9, k=4, d=1)
    variances = scatter[..., 0, 0]
    pooled = np.average(variances, 1, mass)[:, None].repeat(4, 1)
    for code in (*CODES, "E", "V"):
        structure = Eigen(code, *bound).check(("x",))
        assert structure == Eigen(code[0], *bound)
        state = fit(structure, mass, scatter)
        expected = pooled if code[0] == "E" else truncate(variances, mass, bound[0])
        assert_allclose(state["covariance"][..., 0, 0], expected)
        assert 1 <= structure.chart(take(state, [0])).size <= structure.n_params(4, 1, state)


@every_structure
def test_one_component_has_a_simplest_equivalent(structure):
    mass, scatter = simulate(10, k=1)
    simplest = structure.for_one_component()
    assert simplest.code in ("EII", "EEI", "EEE")
    assert simplest.n_params(1, 3, {}) == structure.n_params(1, 3, {})
    covariances = [fit(each, mass, scatter)["covariance"] for each in (structure, simplest)]
    assert_allclose(*covariances, atol=1e-7)


@every_structure
def test_chart_spans_the_structure_at_a_stationary_point(structure):
    mass, scatter = simulate(1, starts=1)
    state = fit(structure, mass, scatter, calls=25)
    chart = structure.chart(state)
    assert_allclose(
        chart.at(np.zeros((1, chart.size)))["covariance"], state["covariance"], atol=1e-10
    )
    assert bool(chart.boundary) == any("is active" in note for note in structure.notes(state))
    assert chart.boundary or chart.size == structure.n_params(3, 3, state)
    up, down = (chart.at(step * np.eye(chart.size)) for step in (1e-4, -1e-4))
    assert_allowed(structure, up)
    slopes = (up["covariance"] - down["covariance"]).reshape(chart.size, -1) / 2e-4
    assert np.linalg.matrix_rank(slopes, tol=1e-4) == chart.size
    change = loss(mass, scatter, up["covariance"]) - loss(mass, scatter, down["covariance"])
    assert np.abs(change / 2e-4).max() < 1e-4


@pytest.mark.parametrize("code", CODES)
def test_chart_steps_have_a_like_effect_in_any_units(code):
    mass, scatter = penguin_moments("raw")
    state = fit(Eigen(code), mass, scatter)
    chart = Eigen(code).chart(state)
    moved = chart.at(1e-4 * np.eye(chart.size))["covariance"]
    change = np.abs(np.linalg.eigvals(np.linalg.solve(state["covariance"], moved)) - 1).max((1, 2))
    assert ((change > 3e-5) & (change < 3e-4)).all()


@pytest.mark.parametrize("code", ["VVV", "EVV"])
def test_starts_on_either_side_of_a_relative_bound_are_told_apart(code):
    # Against the best reference, the identity, the ratio is the square of the stretch.
    stretch = np.array([1.0, 1.9, 1.999, 2.001, 2.1, 50.0])
    values = stretch[:, None, None] ** np.array([[1, 0, -1], [-1, 0, 1]])
    shape = np.random.default_rng(0).normal(size=(3, 3))
    scatter = (shape * values[..., None, :]) @ shape.T
    state = fit(Eigen(code, 4.0, True), np.ones((6, 2)), scatter, calls=5)
    assert state["bound_active"][:, 0].tolist() == [0, 0, 0, 1, 1, 1]
    assert_allclose(state["covariance"][:3], scatter[:3], rtol=1e-9)
    quotients = np.linalg.solve(state["covariance"][3:, 0], state["covariance"][3:, 1])
    assert_allclose(np.linalg.eigvals(quotients).real.max(1), 4.0)


def test_rows_needed():
    needed = dict(zip(CODES, [0, 1, 0, 1, 1, 1, 0, 1, 5, 5, 0, 1, 5, 5]))
    assert {code: Eigen(code).rows_needed(5) for code in CODES} == needed


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (Eigen("VIV"), "'VIV' is not a known structure.*EII"),
        (Eigen("V"), "one variable.*x, y.*'VVV'"),
        (Eigen("VVV", 0.5), "max_ratio=0.5"),
        (Eigen("VVV", math.nan), "max_ratio=nan"),
        (Eigen("VVV", "12"), "max_ratio='12'"),
    ],
)
def test_bad_options_say_what_to_use(structure, message):
    with pytest.raises(InputError, match=message):
        structure.check(("x", "y"))
