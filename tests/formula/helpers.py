import numpy as np
import pytest

from cwmix.errors import InputError
from cwmix.formula import Request, as_frame, learn_design


def learn(data, regression=None, weights=None, **options):
    return learn_design(as_frame(data), Request(regression, **options), weights)


def slopes(data, regression):
    """The design matrix without its intercept."""
    return learn(data, regression)[1].predictors[1:]


def refusal(data, regression=None, **options):
    with pytest.raises(InputError) as caught:
        learn(data, regression, **options)
    return str(caught.value)


def with_gaps(frame, **rows):
    """A copy with gaps at the given positions of each named column."""
    positions = np.arange(len(frame))
    return frame.assign(**{k: frame[k].mask(np.isin(positions, at)) for k, at in rows.items()})
