"""Types, levels, transform state and refusals come from the whole data."""

import numpy as np
import pandas as pd
import pytest

from cwmix import fmd, fmr
from cwmix.distributed.ranks import around_ranks
from cwmix.errors import InputError
from tests.distributed.frames import assert_same_fit, partitioned, simulate

FRAME = simulate(12_000)
ROW = np.arange(len(FRAME))


@pytest.mark.parametrize(
    "terms",
    [
        "scale(x) + poly(u, 3) + I(count - median(count))",
        "bs(x, df=6) + ns(scale(u), df=3)",
        "bs(x, df=5, lower_bound=-1, upper_bound=4)",
        "cut(x, 4) + factor(count > 3) + relevel(g, 'b') + factor(round(u / 4))",
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_transforms(terms, weights):
    lazy, held = (fmr(f"y ~ {terms}", d, k=1, weights=weights) for d in (partitioned(FRAME), FRAME))
    assert_same_fit(lazy, held)
    np.testing.assert_allclose(lazy.predict(FRAME[::500]), held.predict(FRAME[::500]), rtol=1e-9)


def test_categories_keep_their_order_or_are_sorted_if_they_vary():
    ordered = FRAME.astype({"g": pd.CategoricalDtype(["b", "unused", "2", "10", "1"])})
    assert list(fmr("y ~ g", partitioned(ordered), k=1).coef.index[1:]) == [
        "g[T.2]",
        "g[T.10]",
        "g[T.1]",
    ]
    unknown = partitioned(FRAME).astype({"g": "category"})
    assert_same_fit(fmr("y ~ g", unknown, k=1), fmr("y ~ g", FRAME, k=1))


def test_a_single_row_can_make_columns_independent():
    # Most of these rows are in no sample of a few thousand.
    for row in range(5000, 5004):
        frame = FRAME.assign(a=np.equal(ROW, row) * 1.0, b=FRAME.x + (np.equal(ROW, row + 10)))
        assert_same_fit(*(fmr("y ~ x + a + b", d, k=1) for d in (partitioned(frame), frame)))


@pytest.mark.parametrize(
    "call",
    [
        lambda d: fmr("y ~ x + I(2 * x - u) + u", d, k=2),
        lambda d: fmr("y ~ x + I(0 * u)", d, k=2),
        lambda d: fmr("I(0 * y) ~ x", d, k=2),
        lambda d: fmd("~ x + u + I(x + u)", d, k=2),
        lambda d: fmd("~ w", d, k=5),
        lambda d: fmr("y ~ poly(w, 4)", d, k=2),
        lambda d: fmr("y ~ x", d.assign(y=d.y.mask(d.x == FRAME.x.max(), np.inf)), k=2),
        lambda d: fmr("I(count - 1) ~ x", d, k=2, family="poisson"),
        lambda d: fmr("y ~ x", d.assign(x=d.x.mask(d.w == 0)), k=2, missing="raise"),
        lambda d: fmr("y ~ x", d.assign(x=d.x.mask(d.w == 0)), k=2, missing="em"),
        lambda d: fmr("y ~ x", d.assign(x=np.nan), k=2),
        lambda d: fmr("y ~ x", d[d.w > 9], k=2),
        lambda d: fmr("y ~ x", d, k=2, init="g"),
    ],
)
def test_refusals_read_as_in_memory(call):
    messages = []
    for data in (partitioned(FRAME), FRAME):
        with pytest.raises(InputError) as caught:
            call(data)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("term", ["id", "factor(u)"])
def test_an_id_column_is_refused(term):
    data = partitioned(FRAME.assign(id=[f"r{i}" for i in ROW]), np.arange(1, 20) / 20)
    with pytest.raises(InputError, match="id column used as a factor"):
        fmr(f"y ~ {term}", data, k=2)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.normal(size=n),
        lambda rng, n: 1e9 + rng.normal(size=n),
        lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-300, 300, n),
        lambda rng, n: np.where(rng.random(n) < 0.5, -0.0, rng.normal(size=n)),
        lambda rng, n: np.where(rng.random(n) < 0.1, np.inf, rng.normal(size=n)),
    ],
)
def test_order_statistics_are_exact(draw):
    rng = np.random.default_rng(0)
    values, weights = draw(rng, 60_000), rng.integers(1, 4, 60_000)
    repeated = np.sort(values.repeat(weights))
    ranks = [0, 1, 777, len(repeated) // 2, len(repeated) - 1]

    def fold(summary, combine):
        first, empty, last = (
            summary(values[None, a:b], 1.0 * weights[a:b])
            for a, b in [(0, 100), (100, 100), (100, None)]
        )
        return combine(combine(first, empty), last)

    found = [near.bin_at(rank)[0] for near, rank in zip(around_ranks(fold, ranks), ranks)]
    assert found == repeated[ranks].tolist()
