"""The estimates of ultrametric covariances, against dense algebra and general optimisers."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize, nnls

from cwmix import datasets
from cwmix.arrays import take
from cwmix.covariance.ultrametric import CODES, Ultrametric
from cwmix.covariance.ultrametric.ordering import ordered_minimum

OTHER_CODES = ("FUUU", "FUFI", "EIEF", "EFUZ", "FIUF", "EIIE")
NAMES = tuple("abcdefghi")


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def loss(mass, scatter, covariance):
    traces = np.trace(np.linalg.inv(covariance) @ scatter, axis1=-2, axis2=-1)
    return (mass * (np.linalg.slogdet(covariance)[1] + traces)).sum(-1)


def random_problem(seed, starts=3, k=2, d=7, spread=0.3):
    """Scatter with no hierarchy in it and correlations of both signs, so constraints bind."""
    rng = np.random.default_rng(seed)
    loadings = 0.3 + 0.7 * rng.normal(size=(starts, k, 3, d))
    rows = rng.normal(size=(starts, k, 40, 3)) @ loadings + rng.normal(size=(starts, k, 40, d))
    rows *= np.exp(spread * rng.normal(size=d))
    return rng.uniform(20, 80, (starts, k)), rows.swapaxes(-1, -2) @ rows / 40


def fit(structure, mass, scatter, previous=None):
    return structure.fit(mass, np.zeros(scatter.shape[:-1]), scatter, previous)


def converge(structure, mass, scatter):
    state = structure.refine(mass, scatter, fit(structure, mass, scatter))
    return fit(structure, mass, scatter, fit(structure, mass, scatter, state))


def given(partition, code):
    return Ultrametric(dict(zip(NAMES, partition)), code).check(NAMES[: len(partition)])


def same_group(group):
    return np.equal.outer(list(group), list(group))


def assert_obeys(structure, state):
    """Read the levels back from the dense matrices, and check all that the code promises."""
    m, code = structure.n_groups, structure.code
    for covariances, groups in zip(state["covariance"], state["group"]):
        found = np.full((3, len(groups), m, m), np.nan)
        for g, (covariance, group) in enumerate(zip(covariances, groups)):
            assert set(group) == set(range(m))
            assert np.array_equal(covariance, covariance.T)
            assert np.linalg.eigvalsh(covariance)[0] > 0
            for i, j in np.ndindex(covariance.shape):
                cell = (0 if i == j else 1 if group[i] == group[j] else 2, g, group[i], group[j])
                assert np.isnan(found[cell]) or found[cell] == covariance[i, j]
                found[cell] = covariance[i, j]
            variance, within, between = found[:, g]
            for q, h, s in itertools.permutations(range(m), 3):
                assert between[q, h] >= min(between[q, s], between[h, s])
            assert m == 1 or np.nanmin([variance, within]) >= np.nanmax(between)
        assert code[0] == "F" or (groups == groups[0]).all()
        for letter, values in zip(code[1:], found):
            if letter == "Z":
                assert not np.nan_to_num(values).any()
            if letter == "E":
                np.testing.assert_array_equal(values, values[[0] * len(values)])
            for tied in {"U": [values], "I": values}.get(letter, []):
                assert len(set(tied[~np.isnan(tied)])) <= 1


@pytest.mark.parametrize("code", CODES + OTHER_CODES)
def test_every_step_keeps_the_structure_and_never_loses(code):
    seed = (CODES + OTHER_CODES).index(code)
    structure = Ultrametric(3 + seed % 2, code)
    state = fit(structure, *random_problem(seed))
    assert_obeys(structure, state)
    mass, scatter = random_problem(100 + seed)
    losses = [loss(mass, scatter, state["covariance"])]
    for refines in (False, True, False):
        if refines:
            state = structure.refine(mass, scatter, state)
        else:
            state = fit(structure, mass, scatter, state)
        assert_obeys(structure, state)
        losses.append(loss(mass, scatter, state["covariance"]))
    assert (np.diff(losses, axis=0) <= 1e-9).all()
    assert (losses[-1] < losses[0]).all()


@pytest.mark.parametrize("code", ["FFFF", "EUUU", "EFEF", "FFFZ"])
@pytest.mark.parametrize(("d", "m"), [(1, 1), (2, 1), (2, 2), (3, 2), (5, 1), (5, 5)])
def test_the_extreme_numbers_of_groups(code, d, m):
    structure = Ultrametric(m, code)
    state = converge(structure, *random_problem(0, d=d))
    assert_obeys(structure, state)
    assert structure.chart(take(state, [0])).size <= structure.n_params(2, d, take(state, [0]))


def general_optimum(code, mass, scatter, groups, trees):
    """SLSQP on the dense matrices, with one unknown for each name that the code tells apart."""
    k, d = groups.shape
    names, cell = {}, np.empty((k, d, d), int)
    for g, i, j in np.ndindex(k, d, d):
        q, h = groups[g, i], groups[g, j]
        kind = 1 if i == j else 2 if q == h else 3
        place = q if kind < 3 else (trees[g][:, q] * trees[g][:, h]).argmin()
        name = (kind, g * (code[kind] in "IF"), place * (code[kind] in "EF"))
        cell[g, i, j] = names.setdefault(name, len(names))
    pairs = set()
    for g, i, j, s in np.ndindex(k, d, d, d):
        if groups[g, i] != groups[g, j]:
            pairs |= {(upper, cell[g, i, j]) for upper in cell[g][same_group(groups[g])]}
            if cell[g, i, s] == cell[g, j, s]:
                pairs.add((cell[g, i, j], cell[g, i, s]))
    unit = np.eye(len(names))
    order = np.array([unit[upper] - unit[lower] for upper, lower in pairs if upper != lower])
    kinds = np.array([name[0] for name in names])

    def objective(values):
        if np.linalg.eigvalsh(values[cell]).min() <= 0:
            return 1e6, np.zeros(len(values))
        precision = np.linalg.inv(values[cell])
        slope = mass[:, None, None] * (precision - precision @ scatter @ precision)
        total = loss(mass, scatter, values[cell])
        return total / mass.sum(), np.bincount(cell.ravel(), slope.ravel()) / mass.sum()

    result = minimize(
        objective,
        np.where(kinds == 1, 3.0, 0.0),
        jac=True,
        method="SLSQP",
        bounds=[(0, 0) if code[kind] == "Z" else (None, None) for kind in kinds],
        constraints={"type": "ineq", "fun": lambda x: order @ x, "jac": lambda x: order},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    return result.x[cell], len(names) - (code[3] == "Z")


@pytest.mark.parametrize("code", CODES + OTHER_CODES)
def test_the_step_matches_a_general_constrained_optimiser(code):
    structure = Ultrametric(4, code) if code[0] == "F" else given("01021321", code)
    state = fit(structure, *random_problem(1, starts=1, d=8))
    mass, scatter = random_problem(2, starts=1, d=8)
    expected, levels = general_optimum(
        code, mass[0], scatter[0], state["group"][0], state["tree"][0]
    )
    state = fit(structure, mass, scatter, state)
    shortfall = loss(mass, scatter, state["covariance"]) - loss(mass, scatter, expected)
    assert abs(shortfall) < 1e-4 * mass.sum()
    for _ in range(6):
        state = fit(structure, mass, scatter, state)
    np.testing.assert_allclose(state["covariance"][0], expected, atol=2e-4)
    # 8 variables fall into 4 groups in 1,701 ways, a number of four digits.
    assert structure.n_params(2, 8, state) == levels + (0 if structure.is_given else 2 * 4)


@pytest.mark.parametrize("code", ["EFFF", "EEFF", "EFFU"])
def test_steps_from_far_away_arrive_where_a_fresh_start_does(code):
    structure = given("01021321", code)
    mass, scatter = random_problem(13, starts=20, d=8)
    near = fit(structure, mass, scatter)
    far = near | {"levels": near["levels"] * np.logspace(-3, 3, 20)[:, None, None]}
    for _ in range(3):
        near, far = fit(structure, mass, scatter, near), fit(structure, mass, scatter, far)
    expected = loss(mass, scatter, near["covariance"])
    np.testing.assert_allclose(loss(mass, scatter, far["covariance"]), expected, atol=1e-3)


@pytest.mark.parametrize("code", ["FIIF", "EUEE"])
def test_a_start_steps_in_a_batch_as_it_does_alone(code):
    structure = Ultrametric(4, code)
    previous = fit(structure, *random_problem(14, starts=16, d=8))
    mass, scatter = random_problem(15, starts=16, d=8)
    together = fit(structure, mass, scatter, previous)["covariance"]
    for s in range(16):
        alone = fit(structure, mass[[s]], scatter[[s]], take(previous, [s]))["covariance"]
        np.testing.assert_allclose(together[[s]], alone, atol=1e-5)


def test_the_ordered_step_solves_badly_conditioned_quadratics():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(200, 10, 10)) * np.logspace(0, -1.5, 10)
    curvature = roots @ roots.swapaxes(1, 2) + 1e-3 * np.eye(10)
    gradient, values = rng.normal(size=(200, 10)), np.tile(np.arange(10.0) // 3, (200, 1))
    above = np.tri(10, k=-1, dtype=bool) & (np.arange(10) < 5)
    order = np.eye(10)[np.nonzero(above)[0]] - np.eye(10)[np.nonzero(above)[1]]
    above, free = np.tile(above, (200, 1, 1)), np.ones((200, 10), bool)
    found = ordered_minimum(values, gradient, curvature, above, free, np.zeros_like(above))
    assert (found @ order.T >= 0).all()
    for s in range(200):
        # The dual problem is a non-negative least squares.
        white = np.linalg.inv(np.linalg.cholesky(curvature[s]))
        pull = curvature[s] @ values[s] - gradient[s]
        forces = nnls(white @ order.T, -white @ pull)[0]
        expected = np.linalg.solve(curvature[s], pull + order.T @ forces)
        np.testing.assert_allclose(found[s], expected, atol=1e-4 * np.abs(expected).max())


@pytest.fixture(scope="module")
def holzinger():
    scores = datasets.load("holzinger").drop(columns="school")
    return np.array([[301.0]]), scores.corr().to_numpy()[None, None] * 300 / 301


def log_likelihood(problem, state):
    return -(loss(*problem, state["covariance"])[0] + 301 * 9 * np.log(2 * np.pi)) / 2


@pytest.mark.parametrize(
    ("codes", "pugmm"),
    [
        ("EUUU FIII", -3494.8212),
        ("EUUE FIIF", -3494.4866),
        ("EUEE EEEE EEEF EEFF EFFF FIFF FFFF", -3433.0921),
        ("EEEU FFFI", -3434.0487),
    ],
)
def test_holzinger_reaches_pugmm_with_the_three_known_groups(holzinger, codes, pugmm):
    for code in codes.split():
        state = converge(Ultrametric(3, code), *holzinger)
        assert log_likelihood(holzinger, state) >= pugmm - 1e-4
        assert np.array_equal(same_group(state["group"][0, 0]), same_group("111222333"))


@pytest.mark.parametrize(
    ("partition", "code", "by_bfgs"),
    [
        ("111222111", "FFFF", -3474.276),
        ("111222333", "FIII", -3494.821),
        ("111222333", "FFFI", -3433.936),
        ("111222111", "FIII", -3575.199),
        ("111222334", "FIII", -3498.917),
        ("123123122", "FFFF", -3644.948),
    ],
)
def test_holzinger_maxima_for_given_partitions(holzinger, partition, code, by_bfgs):
    state = converge(given(partition, code), *holzinger)
    assert log_likelihood(holzinger, state) == pytest.approx(by_bfgs, abs=1e-3)


def test_the_search_finds_the_best_of_all_partitions():
    mass, scatter = random_problem(5, starts=8, k=1, d=5)
    every = [p for p in itertools.product("012", repeat=5) if "".join(dict.fromkeys(p)) == "012"]
    fits = [converge(given(p, "EEEE"), mass, scatter)["covariance"] for p in every]
    found = converge(Ultrametric(3, "EEEE"), mass, scatter)["covariance"]
    best = loss(mass, scatter, np.array(fits)).min(0)
    np.testing.assert_allclose(loss(mass, scatter, found), best, atol=1e-3)


def test_a_richer_structure_adopts_a_simpler_fit_exactly():
    mass, scatter = random_problem(3, starts=1, d=6)
    structures = Ultrametric([1, 2, 4], CODES + OTHER_CODES).expand()
    for inner in [*structures, given("001112", "FIII")]:
        state = fit(inner, mass, scatter)
        assert inner.contains(inner)
        for outer in structures:
            if outer.contains(inner):
                adopted = outer.adopt(inner, state)
                assert np.array_equal(adopted["covariance"], state["covariance"])
                assert_obeys(outer, adopted)


@pytest.mark.parametrize(
    ("outer", "inner", "nested"),
    [
        ((3, "FFFF"), (3, "EEEZ"), True),
        ((3, "FFFU"), (3, "EFFZ"), True),
        ((3, "EFFE"), (3, "EFEF"), False),
        ((3, "EFFF"), (3, "FIII"), False),
        ((2, "EEEU"), (2, "EEEE"), True),
        ((3, "FIII"), (1, "FFFF"), True),
        ((3, "FFFZ"), (1, "FFFZ"), False),
        ((4, "FFFF"), (2, "FIFF"), True),
        ((4, "FFFF"), (3, "FFFF"), False),
        ((2, "FFFF"), (3, "EUUU"), False),
    ],
)
def test_which_structures_nest(outer, inner, nested):
    outer, inner = Ultrametric(*outer), Ultrametric(*inner)
    assert outer.contains(inner) == nested
    if nested:
        mass, scatter = random_problem(4)
        simple = converge(inner, mass, scatter)
        rich = fit(outer, mass, scatter, outer.adopt(inner, simple))
        assert_obeys(outer, rich)
        gain = loss(mass, scatter, simple["covariance"]) - loss(mass, scatter, rich["covariance"])
        assert (gain > -1e-9).all()


def hierarchy(sizes, variances, within, between):
    group = np.repeat(np.arange(len(sizes)), sizes)
    covariance = (np.array(between) + np.diag(within))[np.ix_(group, group)]
    np.fill_diagonal(covariance, np.array(variances)[group])
    return covariance


PAIRED = np.array([[0, 6, 1, 1], [6, 0, 1, 1], [1, 1, 0, 4], [1, 1, 4, 0]]) / 10
CHAINED = np.array([[0, -1, 7, 3], [-1, 0, -1, -1], [7, -1, 0, 3], [3, -1, 3, 0]]) / 10
SIZES = (5, 3, 1, 3)
FIRST = hierarchy(SIZES, (2, 1.5, 3, 2.5), (1.4, 1, 0, 1.2), PAIRED)
SECOND = hierarchy(SIZES, (3, 2.5, 1.5, 2), (1.3, 1.8, 0, 1.6), CHAINED)
FORMATIVE = hierarchy(SIZES, (2, 1.5, 3, 2.5), (1.4, 0.6, 0, 1.2), 0 * PAIRED)
TRUTHS = {
    "EEEE": [FIRST, FIRST],
    "EEEF": [FIRST, hierarchy(SIZES, (2, 1.5, 3, 2.5), (1.4, 1, 0, 1.2), CHAINED)],
    "EFFF": [FIRST, SECOND],
    "FFFF": [FIRST, np.roll(SECOND, 2, (0, 1))],
    "EEEZ": [FORMATIVE, FORMATIVE],
    "EUUU": [hierarchy(SIZES, [2] * 4, [1.2] * 4, 0.4 - 0.4 * np.eye(4))] * 2,
}


def shuffled_truth(code):
    order = np.random.default_rng(0).permutation(12)
    return np.array(TRUTHS[code])[:, order][:, :, order]


@pytest.mark.parametrize("code", TRUTHS)
def test_a_true_hierarchy_is_recovered_from_a_bad_start(code):
    truth, structure = shuffled_truth(code), Ultrametric(4, code)
    mass, noise = random_problem(6, starts=4, d=12)
    scatter = np.broadcast_to(truth, noise.shape)
    state = fit(structure, mass, scatter, fit(structure, mass, noise))
    state = structure.refine(mass, scatter, state)
    np.testing.assert_allclose(state["covariance"], scatter, atol=1e-4)
    again = structure.refine(mass, scatter, state)
    assert all(np.array_equal(again[name], state[name]) for name in state)


@pytest.mark.parametrize("code", TRUTHS)
def test_bic_picks_the_true_code_and_number_of_groups(code):
    rows = np.random.default_rng(1).normal(size=(2, 1000, 12))
    rows = rows @ np.linalg.cholesky(shuffled_truth(code)).swapaxes(1, 2)
    mass, scatter = np.full((1, 2), 1000.0), (rows.swapaxes(1, 2) @ rows / 1000)[None]

    def bic(structure):
        state = converge(structure, mass, scatter)
        penalty = structure.n_params(2, 12, state) * np.log(2000)
        return loss(mass, scatter, state["covariance"])[0] + penalty

    assert min(Ultrametric([3, 4, 5], list(TRUTHS)).expand(), key=bic) == Ultrametric(4, code)


@pytest.mark.parametrize("code", ["FFFF", "EEFF", "EUUU", "FFFZ"])
def test_units_and_the_order_of_columns_do_not_matter(code):
    structure, (mass, scatter) = Ultrametric(3, code), random_problem(7)
    expected = converge(structure, mass, scatter)["covariance"]
    for scale in (1e-30, 1e30):
        found = converge(structure, mass, scale * scatter)["covariance"]
        np.testing.assert_allclose(found / scale, expected, atol=1e-5)
    found = converge(structure, mass, scatter[..., ::-1, ::-1])["covariance"]
    np.testing.assert_allclose(found[..., ::-1, ::-1], expected, atol=1e-5)


def test_very_unequal_variances():
    between = np.array([[0, 1, 3], [1, 0, 1], [3, 1, 0]]) * 1e-7
    truth = hierarchy((3, 2, 2), (1e-6, 1, 1e6), (6e-7, 0.5, 7e5), between)
    state = converge(Ultrametric(3), np.ones((1, 1)), truth[None, None])
    deviations = np.sqrt(np.outer(np.diag(truth), np.diag(truth)))
    assert np.abs((state["covariance"][0, 0] - truth) / deviations).max() < 1e-6
    for code in ("FFFF", "EEFF", "EFFU"):
        structure = Ultrametric(3, code)
        assert_obeys(structure, converge(structure, *random_problem(8, spread=2.5)))


@pytest.mark.parametrize("code", ["FFFF", "EEFF", "EEEE", "FFFU"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0])
def test_a_bad_start_fails_alone(code, bad):
    structure, (mass, scatter) = Ultrametric(3, code), random_problem(9)
    healthy = fit(structure, mass, scatter)
    expected = converge(structure, mass, scatter)["covariance"]
    scatter[1] = bad
    found = converge(structure, mass, scatter)["covariance"]
    assert np.isnan(found[1]).all()
    np.testing.assert_allclose(found[[0, 2]], expected[[0, 2]], atol=1e-9)
    stepped = fit(structure, mass, scatter, healthy)["covariance"]
    assert np.isnan(stepped[1]).all()
    assert np.isfinite(stepped[[0, 2]]).all()


@pytest.mark.parametrize("code", ["FFFF", "EFEE", "FFFU"])
def test_components_may_be_duplicated_and_reordered(code):
    structure = Ultrametric(3, code)
    state = take(fit(structure, *random_problem(10)), (slice(None), [1, 0, 1]))
    mass, scatter = random_problem(11, k=3)
    stepped = fit(structure, mass, scatter, state)
    assert_obeys(structure, stepped)
    gain = loss(mass, scatter, state["covariance"]) - loss(mass, scatter, stepped["covariance"])
    assert (gain > 0).all()


@pytest.mark.parametrize("code", ["EFFF", "EEFF", "EUUU", "EFFZ", "EFEI"])
def test_the_chart_spans_the_directions_in_which_the_fit_is_stationary(code):
    structure, (mass, scatter) = given("01021321", code), random_problem(12, starts=1, d=8)
    state = converge(structure, mass, scatter)
    chart = structure.chart(state)
    assert np.array_equal(chart.at(np.zeros((1, chart.size)))["covariance"], state["covariance"])
    up, down = (chart.at(step * np.eye(chart.size)) for step in (1e-5, -1e-5))
    assert_obeys(structure, up)
    change = (up["covariance"] - down["covariance"]).reshape(chart.size, -1)
    assert np.linalg.matrix_rank(change, tol=1e-9) == chart.size
    assert chart.size == len(set(state["covariance"].ravel()) - {0.0})
    slope = (loss(mass, scatter, up["covariance"]) - loss(mass, scatter, down["covariance"])) / 2e-5
    assert np.abs(slope).max() < 1e-3 * mass.sum()
    assert bool(chart.boundary) == (chart.size < structure.n_params(2, 8, state))


def test_notes_name_the_active_constraints(holzinger):
    def notes(partition):
        structure = given(partition, "FFFF")
        return structure.notes(converge(structure, *holzinger))

    assert notes("111222333") == []
    assert "within-group covariance is held at the largest between" in notes("123123122")[0]
