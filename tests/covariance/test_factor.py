import dataclasses
import json

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.decomposition import PCA, FactorAnalysis

from cwmix.arrays import take
from cwmix.covariance.factor import CODES, Factor
from cwmix.errors import InputError

EVERY_CODE = (*CODES, "common", "common_isotropic")
UNIT_FREE = ("CCU", "CUU", "UCU", "UUU", "common")
D = 7


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def sample(rng, n=150):
    factors = rng.normal(size=(n, 2)) @ rng.normal(size=(2, D))
    return factors + rng.normal(size=(n, D)) * rng.uniform(0.7, 1.3, D)


def moments(seed, starts=2, k=3):
    rng = np.random.default_rng(seed)
    scatter = [[np.cov(sample(rng).T, bias=True) for _ in range(k)] for _ in range(starts)]
    return rng.uniform(20, 60, (starts, k)), rng.normal(size=(starts, k, D)), np.array(scatter)


def objective(data, state):
    mass, mean, scatter = data
    miss = mean - state.get("mean", mean)
    about = scatter + miss[..., None] * miss[..., None, :]
    trace = np.linalg.solve(state["covariance"], about).trace(axis1=-2, axis2=-1)
    return (mass * (np.linalg.slogdet(state["covariance"])[1] + trace)).sum(1) / mass.sum(1)


def fitted(structure, data, steps):
    state = None
    for _ in range(steps):
        state = structure.fit(*data, state)
    return state


def assert_has_structure(state, q, code):
    noise = state["uniqueness"]
    signal = state["covariance"] - noise[..., None] * np.eye(D)
    assert (noise > 0).all()
    values = np.linalg.eigvalsh(signal)
    assert values.min() > -1e-9 and np.abs(values[..., :-q]).max() < 1e-9
    if code.startswith("common"):
        for means, matrices in zip(state["mean"], signal):
            assert np.linalg.matrix_rank(np.vstack([means, *matrices]), 1e-8) <= q
        code = "UCU" if code == "common" else "UCC"
    assert code[0] == "U" or np.ptp(signal, axis=1).max() < 1e-9
    assert code[1] == "U" or np.ptp(noise, axis=1).max() < 1e-12
    assert code[2] == "U" or np.ptp(noise, axis=2).max() < 1e-12


@pytest.mark.parametrize("q", [1, 3])
@pytest.mark.parametrize("code", EVERY_CODE)
def test_steps_keep_the_structure_and_never_lose(code, q):
    structure, state = Factor(q, code), None
    for seed in [0] * 4 + [1] * 4 + [2] * 4:
        data = moments(seed)
        before = np.inf if state is None else objective(data, state)
        state = structure.fit(*data, state)
        assert_has_structure(state, q, code)
        assert (objective(data, state) <= before + 1e-9).all()


@pytest.mark.parametrize("code", EVERY_CODE)
def test_a_general_optimiser_cannot_improve_on_the_limit(code):
    data, structure = moments(3, starts=1, k=2), Factor(2, code)
    state = fitted(structure, data, 80 if code[0] == "c" else 25)
    chart = structure.chart(state)
    found = minimize(lambda x: objective(data, chart.at(x[None]))[0], np.zeros(chart.size))
    assert found.fun > objective(data, state)[0] - 1e-7


def test_one_component_is_maximum_likelihood_factor_analysis():
    x = sample(np.random.default_rng(4), 400)
    data = np.ones((1, 1)), x.mean(0)[None, None], np.cov(x.T, bias=True)[None, None]
    peer = FactorAnalysis(2, tol=1e-11, max_iter=10_000, svd_method="lapack").fit(x)
    for code in ("UUU", "CUU", "CCU"):
        found = fitted(Factor(2, code), data, 8)["covariance"][0, 0]
        np.testing.assert_allclose(found, peer.get_covariance(), atol=1e-4)
    expected = PCA(2).fit(x).get_covariance() * (len(x) - 1) / len(x)
    np.testing.assert_allclose(fitted(Factor(2, "UUC"), data, 1)["covariance"][0, 0], expected)


@pytest.mark.parametrize("code", UNIT_FREE)
def test_results_do_not_depend_on_units(code):
    mass, mean, scatter = moments(5)
    unit = 10.0 ** np.linspace(-9, 9, D)
    units = np.outer(unit, unit)
    plain = fitted(Factor(2, code), (mass, mean, scatter), 3)
    scaled = fitted(Factor(2, code), (mass, mean * unit, scatter * units), 3)
    np.testing.assert_allclose(scaled["covariance"] / units, plain["covariance"], atol=1e-7)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0])
@pytest.mark.parametrize("code", EVERY_CODE)
def test_a_bad_start_fails_alone(code, bad):
    mass, mean, scatter = moments(6, starts=3)
    scatter[1] = bad
    together = fitted(Factor(2, code), (mass, mean, scatter), 3)["covariance"]
    apart = fitted(Factor(2, code), take([mass, mean, scatter], [0, 2]), 3)["covariance"]
    assert np.isnan(together[1]).any()
    np.testing.assert_allclose(together[[0, 2]], apart, atol=1e-9)


def test_a_component_on_too_few_rows_fails():
    mass, mean, scatter = moments(7)
    scatter[1, 0] = np.cov(sample(np.random.default_rng(0), 3).T)
    finite = np.isfinite(fitted(Factor(2), (mass, mean, scatter), 30)["covariance"])
    assert finite[0].all() and not finite[1].all()


@pytest.mark.parametrize("code", EVERY_CODE)
def test_the_count_is_the_dimension_of_the_model(code):
    structure = Factor(2, code)
    mass, mean, scatter = moments(8, starts=1)
    # A part that the components share keeps every factor of every code off the boundary.
    truth = fitted(structure, (mass, 0.1 * mean, scatter + 3.0 * scatter[:, :1]), 1)
    chart = structure.chart(truth)
    assert chart.size == structure.n_params(3, D, truth) and not chart.boundary
    np.testing.assert_allclose(
        chart.at(np.zeros((1, chart.size)))["covariance"], truth["covariance"]
    )
    up, down = (chart.at(step * np.eye(chart.size)) for step in (1e-5, -1e-5))
    assert_has_structure(up, 2, code)
    keys = up.keys() & {"mean", "covariance"}
    slopes = np.hstack([(up[key] - down[key]).reshape(chart.size, -1) / 2e-5 for key in keys])
    assert np.linalg.matrix_rank(slopes, 1e-5) == chart.size


def test_counts_are_those_of_pgmm():
    # With 9 variables, 2 components and 2 factors; 19 are the means and the weight.
    expected = [37, 45, 38, 54, 54, 62, 55, 71]
    assert [19 + Factor(2, code).n_params(2, 9, {}) for code in CODES] == expected


def test_a_heywood_case_is_reached_named_and_held():
    # One factor would need a loading of sqrt(0.8 * 0.8 / 0.5) > 1 on the first variable.
    scatter = np.array([[[[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]]])
    structure = Factor(1).check(("a", "b", "c"))
    state = fitted(structure, (np.ones((1, 1)), np.zeros((1, 1, 3)), scatter), 10)
    np.testing.assert_allclose(state["uniqueness"][0, 0], [0, 0.36, 0.36], atol=1e-5)
    chart = structure.chart(state)
    assert chart.size == 5 and "'a'" in chart.boundary[0]
    assert "Heywood" in structure.notes(state)[0]


def test_a_factor_without_variance_is_named_and_held():
    line = np.arange(1.0, 5.0)
    scatter = (np.outer(line, line) + np.eye(4))[None, None]
    state = Factor(2, "UUC").fit(np.ones((1, 1)), np.zeros((1, 1, 4)), scatter, None)
    chart = Factor(2, "UUC").chart(state)
    assert chart.size == 5 and chart.boundary == ("1 of the 2 factors has no variance",)


@pytest.mark.parametrize("inner_code", EVERY_CODE)
def test_contained_models_are_adopted_exactly_and_can_grow(inner_code):
    data, inner = moments(9, starts=1), Factor(1, inner_code)
    state = fitted(inner, data, 40)
    for outer in Factor([1, 2], EVERY_CODE).expand():
        if not outer.contains(inner):
            with pytest.raises((AssertionError, KeyError)):
                assert_has_structure(state, outer.q, outer.code)
            continue
        adopted = outer.adopt(inner, state)
        np.testing.assert_allclose(adopted["covariance"], state["covariance"], atol=1e-8)
        assert_has_structure(adopted, outer.q, outer.code)
        if outer != inner:
            grown = outer.fit(*data, outer.fit(*data, adopted))
            assert objective(data, grown) < objective(data, state) - 1e-3
    assert not inner.contains(Factor(2, inner_code))


def test_options_survive_json():
    for structure in (
        Factor(np.int64(2)),
        Factor(range(1, 3), "all"),
        Factor(1, ["CCU", "common"]),
    ):
        fields = json.loads(json.dumps(dataclasses.asdict(structure.check(tuple("abcdefg")))))
        assert {Factor(**fields)} == {structure}
    assert len(Factor([1, 2, 2], "all").expand()) == 16
    assert {one.for_one_component().code for one in Factor(1, "all").expand()} == {"CCC", "CCU"}


@pytest.mark.parametrize("q", [0, -1, 1.5, True, "2", None, [], [1, 0], np.nan])
def test_bad_numbers_of_factors_are_refused(q):
    with pytest.raises(InputError, match="q must be"):
        Factor(q)


@pytest.mark.parametrize("code", ["VVV", "uuu", "", 3, None, [], ["UUU", "X"], "CUUU"])
def test_bad_codes_are_refused(code):
    with pytest.raises(InputError, match="code must be"):
        Factor(1, code)


def test_too_many_factors_are_refused():
    names = tuple("abcdef")
    assert Factor(3).check(names).q == 3 and Factor(5, "UUC").check(names).q == 5
    with pytest.raises(InputError, match="q=4 is too many factors for 6.*at most q=3"):
        Factor(4).check(names)
    with pytest.raises(InputError, match="at most q=5"):
        Factor(6, "common").check(names)
    with pytest.raises(InputError, match="1 continuous variable under"):
        Factor(1).check(("a",))
