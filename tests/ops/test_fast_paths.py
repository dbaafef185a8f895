"""Kernels and call replay give what the plain code gives, whatever a researcher does to that code."""

import copy
import inspect
import runpy
from pathlib import Path

import checked_code
import numba
import numpy as np
import pytest
import torch
from helpers import METHODS, SMALL, trainer

from crax.envs.finite import FiniteEnvironment
from crax.errors import CraxError
from crax.networks import MLP
from crax.ops import checked, products
from crax.ops import gru as gru_ops
from crax.ops import mlp as mlp_ops
from crax.ops.bayes import bayes_update
from crax.ops.categorical import log_prob_and_entropy, most_likely, sample
from crax.ops.descent import Rule, descend, norm
from crax.ops.gaussian import draw_and_kl
from crax.ops.kernel import Kernel
from crax.ops.random import uniform
from crax.ops.scan import reverse_scan
from crax.ops.sparse import Sparse, push
from crax.ops.transition import transition
from crax.population import Population
from crax.representations.gru import GRU
from crax.representations.lstm import LSTM
from crax.training.rollout import Rollout

TINY = [*SMALL, "env=shopping", "env.horizon=5", "optimizer.eps=1e-3"]
WINDOW = 7
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*the torch code was changed"),
    pytest.mark.usefixtures("eager_replay"),
]


def test_the_list_of_checked_code_is_up_to_date():
    assert checked_code.lines() == checked.LISTING.read_text().splitlines(), (
        "Code that a fast path stands in for has changed, so that path is off. To turn it on again, run "
        "`python tests/checked_code.py` and then every test. See docs/performance.md"
    )


@pytest.fixture
def edit(monkeypatch, tmp_path):
    """Edits a copy of a function's file, and puts the new function in place under the same module's name."""

    def apply(owner, name, old, new):
        module = inspect.getmodule(owner)
        text, file = Path(module.__file__).read_text(), tmp_path / "edited.py"
        assert text.count(old) == 1
        file.write_text("import torch\nCALLS = []\n" + text.replace(old, new))
        names = runpy.run_path(str(file), run_name=module.__name__)
        function = names[name] if owner is module else getattr(names[owner.__name__], name)
        monkeypatch.setattr(owner, name, function)
        return inspect.unwrap(function).__globals__["CALLS"]

    return apply


def weights_after(*keys, updates=3):
    torch.manual_seed(0)
    built = trainer(*TINY, *keys)
    for _ in range(updates):
        built.update()
    return [weight.detach() for weight in built.weights]


@pytest.mark.parametrize(
    ("owner", "name", "line", "keys"),
    [
        (GRU, "step", "gru_step(self", METHODS["GRU"]),
        (MLP, "forward", "if isinstance(inputs", METHODS["React-2"]),
        (FiniteEnvironment, "step", "transition(\n", METHODS["TrueBelief"]),
        (Rollout, "_act", "memories = self.before", METHODS["GRU"]),
        (LSTM, "forward", "h, cell = state", ["representation=lstm"]),
    ],
)
@pytest.mark.parametrize("late", [False, True], ids=["before building", "between windows"])
def test_added_python_runs_in_every_window(edit, owner, name, line, keys, late):
    if late:
        built = trainer(*TINY, *keys)
        built.update()
    calls = edit(owner, name, line, f"CALLS.append(1)\n        {line}")
    if not late:
        built = trainer(*TINY, *keys)
    for _ in range(3):
        built.rollout.collect()
    assert len(calls) == (3 if owner is Rollout else 3 * WINDOW)


@pytest.mark.parametrize(
    ("owner", "name", "old", "new", "method"),
    [
        (gru_ops, "gru_definition", "torch.tanh(x_n", "torch.sin(3 * x_n", "gru"),
        (mlp_ops, "mlp_definition", ".relu()", ".tanh()", "gru"),
        (mlp_ops, "affine", "bias[:, None], x", "bias[:, None] + 1, x", "reactive"),
        (Sparse, "dense", "self.index, self.value)", "self.index, 2 * self.value)", "gru"),
        (GRU, "step", "first, out)\n", "first, out)\n        out[0].add_(torch.rand(1))\n", "gru"),
        (Rollout, "_act", "memories = stepped", "stepped[0][0].mul_(3); memories = stepped", "gru"),
        (LSTM, "forward", "h = show.sigmoid() * cell.tanh()", "with torch.no_grad(): show = show + 0\n"
         "        h = show.sigmoid() * cell.tanh()", "lstm"),
    ],
)  # fmt: skip
def test_an_edit_trains_as_it_does_with_no_fast_path(edit, owner, name, old, new, method):
    keys = [f"representation={method}", "optimizer.lr=0.02"]
    unedited = weights_after(*keys)
    edit(owner, name, old, new)
    edited = weights_after(*keys)
    torch.testing.assert_close(edited, weights_after(*keys, "fast_paths=false"), rtol=1e-3, atol=1e-4)
    assert not all(map(torch.equal, edited, unedited, strict=True))


def test_comments_and_formatting_keep_the_replay(edit):
    edit(
        GRU,
        "step",
        "gru_step(self.weights,",
        '"""One step."""\n        gru_step(  # as before\n self.weights,',
    )
    rollout = trainer(*TINY).rollout
    rollout.collect(), rollout.collect()
    assert len(rollout._act_quickly.calls) == 1  # all its kernels, with no Python between them


def test_an_edited_definition_says_that_its_kernel_is_off(edit):
    edit(mlp_ops, "mlp_definition", ".relu()", ".tanh()")
    with pytest.warns(UserWarning, match="mlp: the torch code was changed"):
        trainer(*TINY).update()


def test_subclasses_hooks_and_patched_objects_run_in_every_window():
    built, calls = trainer(*TINY), []
    rollout, encoder = built.rollout, built.topology.encoders[0]

    def calls_in_two_windows():
        calls.clear()
        rollout.collect(), rollout.collect()
        return len(calls)

    assert calls_in_two_windows() == 0
    with built.learner.actor.register_forward_hook(lambda *_: calls.append(1)):
        assert calls_in_two_windows() == 2 * WINDOW
    encoder.features = lambda memory: calls.append(1) or memory[0]
    assert calls_in_two_windows() == 2 * WINDOW

    class Counting(GRU):
        __module__ = GRU.__module__

        def step(self, *arguments):
            calls.append(1)
            super().step(*arguments)

    own = Counting(Population([0, 1], 3), rollout.env.spec, encoder.size.width, keep_bias=0)
    rollout = Rollout(Population([0, 1], 3), rollout.env, [own], built.learner.actor, WINDOW)
    assert calls_in_two_windows() == 2 * WINDOW


def test_a_replay_follows_replaced_settings_and_weights():
    built = trainer(*TINY)
    rollout, bias = built.rollout, built.learner.actor.output_bias
    rollout.collect(), rollout.collect()
    assert rollout._act_quickly.calls
    rollout.env.horizon = 1
    rollout.env.age.zero_()
    assert rollout.collect().done.all()
    bias.data = 100 * torch.eye(bias.shape[1])[[2, 2]]
    assert (rollout.collect().action == 2).all()


def test_a_copy_of_an_encoder_has_code_of_its_own():
    built = trainer(*TINY)
    built.update()
    encoder = built.topology.encoders[0]
    twin = copy.deepcopy(encoder)
    twin.step = print
    assert encoder._step_is_checked() and not twin._step_is_checked()


@pytest.mark.parametrize("method", [METHODS["GRU-CRAux"], METHODS["TrueBelief"], ["representation=lru"]])
def test_the_key_turns_off_every_fast_path_of_its_own_trainer(monkeypatch, method):
    calls, run = [], Kernel._run
    monkeypatch.setattr(Kernel, "_run", lambda *arguments: calls.append(1) or run(*arguments))
    plain = trainer(*TINY, *method, "fast_paths=false")
    assert not calls
    fast = trainer(*TINY, *method)
    for built in (plain, fast, plain, fast):
        calls.clear()
        built.update()
        assert bool(calls) == (built is fast)
    assert not plain.rollout._act_quickly.calls


def test_the_most_likely_class_is_torchs(backend):
    logits = torch.tensor(
        [[[1, 3, 3], [-torch.inf] * 3, [0, torch.nan, torch.nan], [torch.nan, 1, 2], [0, 1, 2]]]
    )
    out = torch.full((1, 5), -1)
    most_likely(logits, out)
    assert out.tolist() == [[1, 0, 1, 0, 2]]


def test_a_greedy_rollout_takes_the_best_actions_and_draws_none(backend):
    built = trainer(*TINY, *METHODS["GRU"])
    population, actor = Population([4, 5], lanes=2), built.learner.actor
    env = FiniteEnvironment(population, built.rollout.env.model, horizon=5)
    rollout = Rollout(population, env, built.topology.encoders, actor, WINDOW, greedy=True)
    stream = rollout.stream.clone()
    for _ in range(3):
        built.update()
        action = rollout.collect().action
        assert torch.equal(
            action.flatten(), actor(*rollout.features(weights_changed=True)).argmax(-1).flatten()
        )
    assert torch.equal(rollout.stream, stream)


def calls_of_each_kernel():
    """A function, valid arguments, and the tensors among them that hold indices."""
    torch.manual_seed(0)
    rollout = trainer(*TINY, *METHODS["TrueBelief"]).rollout
    rollout.collect()
    env, (belief,), (token, first, (held,), after) = rollout.env, rollout.encoders, rollout._steps[1]
    first, action, streams = torch.zeros_like(first), rollout._action, torch.arange(2)

    def randn(*shapes):
        return tuple(torch.randn(2, *shape) for shape in shapes)

    def sparse(*shape):
        return Sparse(torch.randint(4, (2, *shape)), torch.randn(2, *shape).relu())

    mlp = mlp_ops.MLPWeights(*randn((9, 6), (6,), (3, 6), (3,)))
    gru = gru_ops.GRUWeights(*randn((4, 15), (15,), (5, 15), (15,)))
    (logits, h), step, steps, classes = (
        randn((3, 4), (3, 5)),
        sparse(3, 2),
        sparse(4, 3, 2),
        sparse(3, 2).index,
    )
    firsts, shapes = torch.rand(2, 4, 3) < 0.3, ((3, 4), (5,))
    moments = [randn(*shapes) for _ in range(3)] + [tuple(x.square() for x in randn(*shapes))]
    rates = (
        torch.ones(2),
        torch.full((2,), 0.1).double(),
        torch.tensor([Rule(1, 1e-3, 0, 0.9, 0.99, 0.7)] * 2).double(),
    )
    before = Sparse(*rollout._steps[0][2][0])
    return {
        "mlp": (mlp_ops.mlp, (mlp, randn((4, 3, 5)), steps), [steps.index]),
        "gru_step": (gru_ops.gru_step, (gru, h, step, first, randn((3, 5), (3, 20))), [step.index]),
        "gru_unroll": (gru_ops.gru_unroll, (gru, h, steps, firsts, None), [steps.index]),
        "sample": (sample, (logits, streams, action), []),
        "most_likely": (most_likely, (logits, action), []),
        "log_prob": (log_prob_and_entropy, (*randn((3, 9)), (4, 5), classes), [classes]),
        "draw_and_kl": (draw_and_kl, randn((4, 3, 6), (4, 3, 3)), []),
        "reverse_scan": (reverse_scan, randn((4, 3), (4, 3)), []),
        "uniform": (uniform, (streams, 3), []),
        "norm": (norm, (randn(*shapes),), []),
        "descend": (descend, (*moments, *rates), []),
        "push": (push, (sparse(3, 4), step, 4, first, sparse(3, 4)), []),
        "bayes_update": (
            bayes_update,
            (belief.model, belief.longest, before, token.index, first, Sparse(*held)),
            [before.index, token.index],
        ),
        "transition": (
            transition,
            (env.dynamics, env.spec.n_actions, 5, streams, env.state, env.age, action, after),
            [env.state, action],
        ),
    }


def misshapen(tensor):
    for axis, size in enumerate(tensor.shape):
        yield torch.cat([tensor, tensor.narrow(axis, 0, 1)], axis)
        yield from (tensor.narrow(axis, 0, less).clone() for less in {size - 1, 1} - {size})
    yield from (tensor[0].clone(), tensor[:, None].clone(), tensor.flatten().clone())
    yield from (tensor.to(kind) for kind in (torch.float64, torch.int32) if kind != tensor.dtype)


def outcome(function, arguments, spoiled, replacement, enabled):
    """What a call returns and writes, or None if it refuses."""
    given = torch.utils._pytree.tree_map_only(
        torch.Tensor, lambda x: (replacement if x is spoiled else x).clone(), arguments
    )
    try:
        with checked.fast_paths(enabled):
            result = function(*given)
    except RuntimeError, IndexError, TypeError, ValueError:
        return None
    return [x for x in torch.utils._pytree.tree_leaves((result, given)) if x is not None]


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_every_kernel_refuses_what_its_definition_refuses(subtests):
    for name, (function, arguments, indices) in calls_of_each_kernel().items():
        with subtests.test(name):
            tensors = [x for x in torch.utils._pytree.tree_leaves(arguments) if isinstance(x, torch.Tensor)]
            assert outcome(function, arguments, None, None, True) is not None
            for tensor, other in [(None, None), *((x, other) for x in tensors for other in misshapen(x))]:
                ours, theirs = (outcome(function, arguments, tensor, other, on) for on in (True, False))
                torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4, equal_nan=True)
            for index in indices:
                for wrong in (-1, -(2**40), 10**4, 2**40):
                    other = index.clone()
                    other[(1, 1, 0, 0)[: index.ndim]] = wrong
                    assert [outcome(function, arguments, index, other, on) for on in (True, False)] == [
                        None
                    ] * 2


def test_a_replay_refuses_an_index_just_out_of_range():
    rollout = trainer(*TINY).rollout
    rollout.collect(), rollout.collect()
    rollout._closing[0].index[1, 2, 0] = rollout.env.spec.token_width
    with pytest.raises(IndexError, match="out of range"):
        rollout.collect()


def test_gradients_that_kernels_lack_come_from_the_definition_or_are_refused():
    _, (weights, (x,), sparse), _ = calls_of_each_kernel()["mlp"]
    value = sparse.value.clone().requires_grad_()
    ours, theirs = (
        torch.autograd.grad(own(weights, [x], Sparse(sparse.index, value)).sum(), value)
        for own in (mlp_ops.mlp, mlp_ops.mlp_definition)
    )
    torch.testing.assert_close(ours, theirs)
    with pytest.raises(CraxError, match="second derivatives"):
        torch.autograd.grad(mlp_ops.mlp(weights, [x.requires_grad_()], sparse).sum(), x, create_graph=True)


@pytest.fixture
def shift(tmp_path, monkeypatch):
    """Imports a kernel anew, with a helper from another file. Returns its result, and whether it compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.py").write_text("def shift(x):\n    x[0] += amount()\n")

    def run(amount):
        file = tmp_path / f"helper_{amount}.py"
        file.write_text(f"def amount():\n    return {amount}\n")
        helper = numba.njit(runpy.run_path(str(file), run_name=__name__)["amount"])
        kernel = Kernel(runpy.run_path(str(tmp_path / "kernel.py"), {"amount": helper}, __name__)["shift"])
        kernel(x := np.zeros(1))
        return x[0], bool(kernel.compiled.stats.cache_misses)

    return run


def test_the_cache_follows_a_helper_and_survives_damage(shift, tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", None)  # it takes no lock
    assert [shift(3), shift(3)] == [(3, True), (3, False)]
    (file,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    whole, middle = file.read_bytes(), file.stat().st_size // 2
    for damaged in (whole[:middle], whole[:middle] + b"\xff" * 8 + whole[middle + 8 :]):
        file.write_bytes(damaged)
        assert [shift(3), shift(3)] == [(3, True), (3, False)]
    assert shift(8) == (8, True)


def test_kernels_compile_where_no_cache_can_be_written(shift, tmp_path):
    (tmp_path / "cache").write_text("a file, so that no folder can be made, even by root")
    assert shift(5) == (5, True)


def test_an_edit_under_a_decorator_turns_the_kernel_off(edit):
    edit(products, "add_product", "baddbmm_(a, b)", "baddbmm_(a, 2 * b)")
    assert products.add_product(torch.zeros(1, 1, 1), torch.ones(1, 1, 3), torch.ones(1, 3, 1)).item() == 6
