"""A trace gives the input weights the gradient that a longer window would."""

from dataclasses import replace

import pytest
import torch

from crax.envs.base import Spec
from crax.errors import CraxError
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.representations.gru import GRU

SPEC = Spec(n_actions=3, categories=(4,), n_reals=0, rewards=None, discount=0.9)
LANES, WINDOW, WINDOWS = 3, 4, 4


@pytest.mark.parametrize("width", [5, 37])
def test_with_no_path_between_units_the_trace_is_the_whole_gradient(backend, width):
    torch.manual_seed(0)
    gru = GRU(Population([0, 1], LANES), SPEC, width, keep_bias=3)
    gru.hidden.data.zero_()
    shape = 2, WINDOWS * WINDOW, LANES
    tokens = Sparse(torch.randint(SPEC.token_width, (*shape, 2)), torch.randn(*shape, 2))
    first, slope = torch.rand(shape) < 0.1, torch.randn(2, WINDOW, LANES, width)
    whole = gru.unroll(gru.blank(LANES), tokens, first)[:, -WINDOW:]
    (true,) = torch.autograd.grad(whole, gru.input, slope)

    trace, before = gru.blank_trace(), gru.blank(LANES)
    for start in range(0, shape[1], WINDOW):
        own, stepped = Sparse(*(x[:, start : start + WINDOW] for x in tokens)), gru.blank(WINDOW, LANES)
        starts, memory = first[:, start : start + WINDOW], before
        for t in range(WINDOW):
            out = tuple(part[:, t] for part in stepped)
            with torch.no_grad():
                gru.step(memory, Sparse(*(x[:, t] for x in own)), starts[:, t], out)
            memory = out
        found, cut = (
            torch.autograd.grad(gru.unroll(given, own, starts, stepped), gru.input, slope)[0]
            for given in (gru.connect(before, trace), before)
        )
        gru.advance(trace, before, own, starts, stepped)
        before = tuple(part.clone() for part in memory)
    torch.testing.assert_close(found, true, rtol=1e-4, atol=1e-5)
    assert not torch.allclose(cut, true, atol=0.01)
    assert torch.equal(trace.used, trace.slopes.any(-1))


def test_the_gru_has_gradients_for_its_first_state_and_its_inputs(backend):
    torch.manual_seed(0)
    gru, true = GRU(Population([0], LANES), SPEC, 5, keep_bias=3), torch.nn.GRU(SPEC.token_width, 5)
    for theirs, ours in zip(
        true.parameters(), (gru.input.mT, gru.hidden.mT, *gru.weights[1::2]), strict=True
    ):
        theirs.data.copy_(ours[0])
    h, values = torch.randn(1, LANES, 5).requires_grad_(), torch.randn(1, 6, LANES, 2).requires_grad_()
    tokens, slope = Sparse(torch.randint(SPEC.token_width, values.shape), values), torch.randn(6, LANES, 5)
    ours = gru.unroll((h,), tokens, torch.zeros(1, 6, LANES, dtype=torch.bool))[0]
    theirs = true(tokens.dense(SPEC.token_width)[0], h)[0]
    torch.testing.assert_close(*(torch.autograd.grad(own, (h, values), slope) for own in (ours, theirs)))


def test_a_trace_that_would_not_fit_is_refused():
    gru = GRU(Population([0], 4096), replace(SPEC, categories=(2000,)), 64, keep_bias=0)
    with pytest.raises(CraxError, match=r"4\.2 GB a seed"):
        gru.blank_trace()
