"""Each kernel against its torch definition, and the definitions against torch's own modules."""

from functools import partial

import numpy as np
import pytest
import scipy.stats
import torch

from crax.ops import checked, elementary
from crax.ops.categorical import log_prob_and_entropy, sample
from crax.ops.gaussian import draw_and_kl
from crax.ops.gru import GRUWeights, gru_step, gru_unroll
from crax.ops.mlp import MLPWeights, mlp
from crax.ops.predictions import appraise
from crax.ops.products import add_product
from crax.ops.random import normal, uniform
from crax.ops.scan import reverse_scan
from crax.ops.sparse import Sparse
from crax.ops.sums import window_mean, window_sum
from crax.ops.truncated_normal import quantile
from crax.population import Population
from crax.training.optimizers import Adam, RMSprop

SIZES = [1, 2, 3, 5, 15, 16, 17, 31, 33, 64, 70, 100]


@pytest.fixture(params=range(12))
def size(request):
    """Draws sizes on both sides of the vector widths."""
    torch.manual_seed(request.param)
    rng = np.random.default_rng(request.param)
    return lambda most=100: int(rng.choice([n for n in SIZES if n <= most]))


def weight(*shape):
    return (torch.randn(*shape) / shape[-2] ** 0.5).requires_grad_()


def sparse(width, *shape):
    return Sparse(torch.randint(width, shape), torch.randn(shape) * (torch.rand(shape) < 0.8))


def assert_kernel_matches_definition(monkeypatch, function, inputs):
    results = []
    for enabled in (True, False):
        monkeypatch.setattr(checked, "ENABLED", enabled)
        out = function()
        direction = torch.randn(out.shape, generator=torch.Generator().manual_seed(0))
        results.append((out, *torch.autograd.grad(out, inputs, direction)))
    for ours, theirs in zip(*results, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-5 * max(1, theirs.abs().max().item()))


@pytest.mark.parametrize(
    ("n_dense", "has_sparse", "chooses"),
    [(0, 1, 0), (1, 0, 0), (1, 1, 0), (2, 0, 0), (2, 1, 0), (1, 0, 1)],
)
def test_mlp(size, monkeypatch, n_dense, has_sparse, chooses):
    shape, width, outputs, n_sparse = (size(3), size(17), size(5)), size(), size(), size() * has_sparse
    dense = [torch.randn(*shape, size(), requires_grad=True) for _ in range(n_dense)]
    inputs = sum(x.shape[-1] for x in dense) + n_sparse
    seeds = shape[0]
    weights = MLPWeights(
        weight(seeds, inputs, width),
        weight(seeds, width),
        weight(seeds, outputs, width),
        weight(seeds, outputs),
    )
    token = sparse(n_sparse, *shape, size(5)) if has_sparse else None
    chosen = torch.randint(outputs, (*shape, size())) if chooses else None
    network = partial(mlp, weights, dense, token, chosen)
    with torch.no_grad():
        acting = network()
    assert torch.equal(acting, network())
    assert_kernel_matches_definition(monkeypatch, network, [*weights, *dense])


@pytest.mark.parametrize("bias", [-9, -1, 0, 9])
@pytest.mark.parametrize(
    ("rows", "width", "inputs"), [(1, 64, [64]), (70, 100, [128, 8, 64]), (130, 17, [64])]
)
def test_mlp_however_many_units_are_on(monkeypatch, bias, rows, width, inputs):
    torch.manual_seed(0)
    dense = [torch.randn(2, rows, n, requires_grad=True) for n in inputs]
    biases = torch.full((2, width), float(bias), requires_grad=True)
    weights = MLPWeights(weight(2, sum(inputs), width), biases, weight(2, 3, width), weight(2, 3))
    assert_kernel_matches_definition(monkeypatch, partial(mlp, weights, dense, None), [*weights, *dense])


def gru_weights(seeds, inputs, width):
    return GRUWeights(*(weight(seeds, *shape, 3 * width) for shape in ([inputs], [], [width], [])))


def test_gru(size, monkeypatch):
    shape, inputs, width = (size(3), size(17), size(17)), size(), size()
    weights, h = gru_weights(shape[0], inputs, width), torch.randn(shape[0], shape[2], width)
    tokens, first = sparse(inputs, *shape, size(3)), torch.rand(shape) < 0.2
    assert_kernel_matches_definition(
        monkeypatch, lambda: gru_unroll(weights, h, tokens, first, None), weights
    )


@pytest.mark.parametrize("broken", [False, True])
def test_gru_on_tokens_that_end_in_a_run_of_reals(size, monkeypatch, broken):
    shape, classes, reals, width = (size(3), size(5), size(17)), size(), 14 + size(), size()
    weights, h = gru_weights(shape[0], classes + reals, width), torch.randn(shape[0], shape[2], width)
    run = classes + torch.arange(reals).repeat(*shape, 1)
    run[-1, -1, -1, -2] -= int(broken)
    index, value = sparse(classes, *shape, 2)
    tokens = Sparse(torch.cat([index, run], -1), torch.cat([value, torch.randn(run.shape)], -1))
    first = torch.rand(shape) < 0.2
    assert_kernel_matches_definition(
        monkeypatch, lambda: gru_unroll(weights, h, tokens, first, None), weights
    )


def test_gru_equals_torch_nn_gru(backend):
    torch.manual_seed(0)
    weights, h, tokens = gru_weights(2, 6, 19), torch.randn(2, 3, 19), sparse(6, 2, 9, 3, 2)
    first = torch.zeros(2, 9, 3, dtype=torch.bool)
    first[:, 5] = True
    stepped = torch.empty(2, 9, 3, 19), torch.empty(2, 9, 3, 4 * 19)
    with torch.no_grad():
        for t in range(9):
            token, out = Sparse(*(x[:, t] for x in tokens)), tuple(x[:, t] for x in stepped)
            gru_step(weights, stepped[0][:, t - 1] if t else h, token, first[:, t], out)
    ours = gru_unroll(weights, h, tokens, first, stepped)
    gradients = torch.autograd.grad(ours.sin().sum(), weights)

    for s in range(2):
        gru, x = torch.nn.GRU(6, 19), tokens.dense(6)[s]
        same = gru.weight_ih_l0, gru.bias_ih_l0, gru.weight_hh_l0, gru.bias_hh_l0
        for parameter, value in zip(same, weights, strict=True):
            parameter.data = value[s].detach().t().contiguous()
        theirs = torch.cat([gru(x[:5], h[s, None])[0], gru(x[5:])[0]])
        torch.testing.assert_close(ours[s], theirs)
        torch.testing.assert_close(stepped[0][s], theirs)
        for gradient, true in zip(gradients, torch.autograd.grad(theirs.sin().sum(), same), strict=True):
            torch.testing.assert_close(gradient[s], true.t(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("spread", [1, 60])
def test_categorical(size, monkeypatch, spread):
    shape, sizes = (size(3), size(5), size(5)), tuple(size() for _ in range(size(3)))
    logits = (spread * torch.randn(*shape, sum(sizes))).requires_grad_()
    index = torch.stack([torch.randint(n, shape) for n in sizes], dim=-1)
    parts = [torch.distributions.Categorical(logits=part) for part in logits.split(sizes, dim=-1)]
    log_prob, entropy = log_prob_and_entropy(logits, sizes, index)
    true_log_prob = sum(part.log_prob(index[..., n]) for n, part in enumerate(parts))
    torch.testing.assert_close(log_prob, true_log_prob, rtol=1e-5, atol=1e-4)
    torch.testing.assert_close(entropy, sum(part.entropy() for part in parts), rtol=1e-5, atol=1e-4)
    assert_kernel_matches_definition(
        monkeypatch, lambda: torch.stack(log_prob_and_entropy(logits, sizes, index)), [logits]
    )


def test_gaussian(size, monkeypatch):
    noise = torch.randn(size(3), size(5), size(17), size(33))
    q = torch.randn(*noise.shape[:-1], 2 * noise.shape[-1], requires_grad=True)
    mean, log_variance = q.chunk(2, dim=-1)
    true = torch.distributions.Normal(mean, (log_variance / 2).exp())
    z, kl = draw_and_kl(q, noise)
    torch.testing.assert_close(z, true.loc + true.scale * noise)
    true_kl = torch.distributions.kl_divergence(true, torch.distributions.Normal(0, 1))
    torch.testing.assert_close(kl, true_kl.sum(-1).mean((1, 2)))
    for part in range(2):
        assert_kernel_matches_definition(monkeypatch, lambda part=part: draw_and_kl(q, noise)[part], [q])


@pytest.mark.parametrize(("variables", "reals"), [(0, 2), (1, 0), (3, 1)])
def test_appraise(size, monkeypatch, variables, reals):
    sizes, seeds = tuple(size(17) for _ in range(variables)), size(3)
    outputs = 30 * torch.randn(seeds, size(5), size(3), sum(sizes) + 2 * reals, size())
    worth = weight(seeds, sum(sizes) + reals)
    assert_kernel_matches_definition(monkeypatch, lambda: appraise(outputs, sizes, worth), [worth])


def test_appraise_by_hand(backend):
    # Two actions. Their classes have the odds 1:3 and 1:1, their means are 2 and −1, and a last row is spare.
    outputs = torch.tensor([[0, 5], [np.log(3), 5], [2, -1], [9, 9]], dtype=torch.float32)[None, None]
    found = appraise(outputs, (2,), torch.tensor([[4.0, 8, 10]]))
    assert found.flatten().tolist() == pytest.approx([1 + 6 + 20, 2 + 4 - 10])


def test_window_sums(size, monkeypatch):
    x = weight(size(3), size(), size(17))
    assert_kernel_matches_definition(monkeypatch, lambda: window_mean(x.mT), [x])
    monkeypatch.setattr(checked, "ENABLED", True)
    assert window_sum(x > 0).tolist() == (x > 0).sum((1, 2)).tolist()
    torch.testing.assert_close(torch.vmap(window_sum)(x[None]), x.sum((1, 2))[None])


def test_samples_follow_their_probabilities(backend):
    p, out = torch.tensor([0.1, 0, 0.6, *[0.01] * 30]), torch.empty(1, 50_000, dtype=torch.long)
    sample(p.log().repeat(1, 50_000, 1), Population([0], 1).stream("test"), out)
    counts = out[0].bincount().numpy()
    assert counts[1] == 0
    assert scipy.stats.chisquare(counts[p > 0], p[p > 0] * 50_000, sum_check=False).pvalue > 0.001


def test_nan_logits_still_give_a_valid_action(backend):
    out = torch.full((1, 2), -1)
    sample(torch.full((1, 2, 3), torch.nan), Population([0], 1).stream("test"), out)
    assert set(out[0].tolist()) <= {0, 1, 2}


def test_the_generator_is_splitmix64(backend):
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]  # from the state 0
    stream = torch.zeros(1, dtype=torch.long)
    drawn = torch.cat([uniform(stream, 2), uniform(stream, 1)], dim=1)
    assert drawn[0].tolist() == [(n >> 11) / 2**53 for n in published]


def test_normal_streams_are_normal_and_uncorrelated(backend):
    population = Population([0, 1], 1)
    draws = torch.cat([normal(population.stream(purpose), 20_000) for purpose in "ab"]).numpy()
    assert scipy.stats.kstest(draws.ravel(), "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.03


def test_reverse_scan(backend):
    x, decay = torch.tensor([[[1.0], [2], [4]]]), torch.tensor([[[0.5], [0.25], [9]]])
    assert reverse_scan(x, decay).flatten().tolist() == [2.5, 3, 4]


@pytest.mark.parametrize(
    ("ours", "settings", "theirs", "same"),
    [
        (Adam, {"beta1": 0.8, "beta2": 0.95}, torch.optim.Adam, {"betas": (0.8, 0.95)}),
        (Adam, {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.3}, torch.optim.AdamW, {"weight_decay": 0.3}),
        (RMSprop, {"alpha": 0.9}, torch.optim.RMSprop, {"alpha": 0.9}),
    ],
)
def test_optimizers_equal_torch_optim_with_each_seed_clipped_alone(backend, ours, settings, theirs, same):
    torch.manual_seed(0)
    weights = [weight(2, 5, 7), weight(2, 3)]
    copies = [[w[s].detach().clone().requires_grad_() for w in weights] for s in range(2)]
    settings = settings | {"lookup_lr_factor": 5}
    settings |= {"max_step": None, "heat_exponent": 0.5}
    optimizer = ours(weights, lr=0.1, final_lr_fraction=0.5, max_grad_norm=1.0, eps=1e-3, **settings)
    references = [theirs(own, eps=1e-3, **same) for own in copies]
    for step in range(6):
        gradients = {
            w: torch.stack([5 * torch.randn(w.shape[1:]), 0.01 * torch.randn(w.shape[1:])]) for w in weights
        }
        if step == 2:
            gradients[weights[1]] = None
        norms = optimizer.step(gradients, torch.tensor(step).double() / 10, torch.tensor([1, 0.25]))
        for s, (own, reference) in enumerate(zip(copies, references, strict=True)):
            for copy, gradient in zip(own, gradients.values(), strict=True):
                copy.grad = None if gradient is None else gradient[s].clone()
            torch.testing.assert_close(norms[s], torch.nn.utils.clip_grad_norm_(own, 1.0))
            reference.param_groups[0]["lr"] = (0.1 - 0.005 * step) / (1 + s)
            reference.step()
            torch.testing.assert_close([w[s] for w in weights], own)


def test_add_product(size):
    seeds, height, depth, width = size(3), size(), size(), size()
    out, a, b = (torch.randn(seeds, *shape) for shape in ((height, width), (depth, height), (depth, width)))
    torch.testing.assert_close(add_product(out.clone(), a.mT, b), out + a.mT @ b, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("height", [*range(1, 8), 12, 15])
def test_products_with_rows_left_over(height):
    out, a, b = torch.randn(1, height, 256), torch.randn(1, height, 70), torch.randn(1, 70, 256)
    torch.testing.assert_close(add_product(out.clone(), a, b), out + a @ b, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["sqrt", "exp", "log"])
def test_elementary_functions_equal_torchs(name, dtype):
    x = torch.tensor([0, 1e-30, 0.3, 1, 70, -2, 1e30, torch.inf, -torch.inf, torch.nan], dtype=dtype)
    for own in (x, x[::3], x[2], x[:0], x.view(2, 5)):
        torch.testing.assert_close(getattr(elementary, name)(own), getattr(own, name)(), equal_nan=True)
    assert getattr(elementary, name)(x.requires_grad_()).requires_grad


def test_bucketize_equals_torchs(size):
    edges, x = torch.randn(size(33)).sort().values, torch.randn(size(3), size(), 4)
    x[..., 0], x[0, 0, 1] = edges[len(edges) // 2], torch.nan
    assert elementary.bucketize(x, edges).equal(torch.bucketize(x, edges))


def test_normal_draws_are_the_quantiles_of_uniform_ones(backend):
    drawn, u = (draw(Population([0, 1], 1).stream("test"), 333, 1001) for draw in (normal, uniform))
    assert drawn.abs().max() > 4.3
    level = (2 * u.float() - 1).double().clamp(2**-24 - 1, 1 - 2**-24)
    np.testing.assert_allclose(drawn, scipy.stats.norm.ppf((level + 1) / 2), rtol=2e-6, atol=1e-7)


def test_truncated_normal_quantiles_equal_scipys(size, backend):
    shape = size(3), size(17), size()
    mean, log_std, share = 2 * torch.rand(shape) - 1, 5 * torch.rand(shape) - 4, torch.rand(shape)
    std, found = log_std.double().exp(), quantile(mean, log_std, share)
    true = scipy.stats.truncnorm((-1 - mean) / std, (1 - mean) / std, mean, std)
    np.testing.assert_allclose(true.cdf(found), share, atol=3e-6)
    for end in (0.0, 1.0):
        assert quantile(mean, log_std, torch.full(shape, end)).abs().max() <= 1
    assert quantile(mean * torch.nan, log_std, share).isnan().all()
