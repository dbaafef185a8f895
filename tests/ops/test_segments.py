"""What a GPU replays, checked without one."""

import pytest
import torch
from checked_code import REPLAYED
from helpers import METHODS, SMALL, trainer
from torch import fx

from crax.ops.call_replay import fusion
from crax.ops.call_replay.python import Python
from crax.ops.call_replay.segments import segments
from crax.ops.call_replay.trace import Trace
from crax.ops.gru import GRUWeights, gru_definition, gru_in_parallel, gru_step
from crax.ops.sparse import Sparse

CPU = torch.device("cpu")


def replay_of(function):
    """As a compiler may run each segment: it reads all its inputs first, and writes last."""
    with Trace(CPU) as trace:
        result = function()
    assert trace.refusal is None
    parts = [(fx.GraphModule({}, graph), tensors) for graph, tensors in segments(trace)]
    trace.undo()

    @torch.no_grad()
    def replay():
        for module, tensors in parts:
            copies = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(x) for x in tensors]
            versions = [copy._version for copy in copies]
            module(*copies)
            for x, copy, version in zip(tensors, copies, versions, strict=True):
                if copy._version != version:
                    x.copy_(copy)
        return result

    return replay, [module.code for module, _ in parts]


@pytest.mark.parametrize("name", ["TrueBelief", "React-2", "GRU-CRAux", "LSTM", "attention"])
def test_segments_train_as_the_plain_update_does(name):
    replayed, plain = (trainer(*SMALL, *REPLAYED[name], "fast_paths=false") for _ in range(2))
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("crax.ops.checked.ENABLED", False)
        with torch.enable_grad():
            replay, _ = replay_of(replayed._update)
        for _ in range(3):
            (window, logs), (true_window, true_logs) = replay(), torch.enable_grad()(plain._update)()
            torch.testing.assert_close((window, logs.table), (true_window, true_logs.table), equal_nan=True)
    torch.testing.assert_close(replayed.state_dict(), plain.state_dict())


@pytest.mark.parametrize("name", [*METHODS, "multi-step", "entropy", "replay"])
def test_off_the_cpu_an_update_reads_no_value_back_and_keeps_nothing_on_the_host(name):
    built, python = trainer(*SMALL, *REPLAYED[name], device="meta"), Python()
    if built.replay:  # its first updates do ask the device a question
        built.replay.warm = True
        built._update()
    with Trace(torch.device("meta")) as trace, python.watching():
        built._update()
    assert (trace.refusal, python.refusal()) == (None, None)


@pytest.mark.parametrize(
    "send",
    [
        lambda x: x.copy_(torch.ones(3)),
        lambda x: x.index_select(0, torch.arange(2)),
        lambda x, gain=torch.ones(()): x.mul_(gain),  # noqa: B008
    ],
)
def test_a_value_from_the_host_is_refused(send):
    x = torch.zeros(3, device="meta")
    with Trace(x.device) as trace:
        send(x)
    assert "another device" in trace.refusal


def test_a_read_sees_an_earlier_write_through_any_view():
    def run(x):
        x[1:, :2].add_(x.mT[:2, :3].sum())
        later = x[:2] * 2
        x[0, 1] = 7
        x.mT.mul_(later.sum(0).unsqueeze_(0))
        return later[1] + x.flatten()[3:7] + x[:, :1].expand(4, 4)

    x, y = torch.arange(32.0).view(2, 4, 4).unbind()[0], torch.arange(16.0).view(4, 4)
    replay, _ = replay_of(lambda: run(x))
    for _ in range(2):
        assert torch.equal(replay(), run(y)) and torch.equal(x, y)


@pytest.mark.parametrize("function", [lambda x: x.quantile(0.3, dim=0), lambda x: x.sgn() * x])
def test_torchs_transposes_in_place_and_its_zeros_without_memory_are_replayed(function):
    def gradient():
        return torch.autograd.grad(function(x).square().sum(), x)[0]

    x = torch.zeros(4, 3, requires_grad=True)
    replay, _ = replay_of(gradient)
    x.detach().normal_()
    torch.testing.assert_close(replay(), gradient())


def test_a_longer_window_has_no_more_code_to_compile():
    def codes(window):
        built = trainer(*SMALL, *METHODS["GRU"], f"window={window}")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("crax.ops.checked.ENABLED", False)
            return replay_of(built._update)[1]

    short, long = codes(9), codes(16)
    assert len(long) > len(short) and len({*long}) == len({*short})


def test_the_rewritten_operators_compute_what_torch_does():
    torch.manual_seed(0)
    a, b, bias, index = (
        torch.randn(2, 3, 4),
        torch.randn(2, 4, 5),
        torch.randn(2, 1, 5),
        torch.randint(5, (2, 3, 4)),
    )
    torch.testing.assert_close(fusion._bmm(a, b), a @ b)
    torch.testing.assert_close(fusion._baddbmm(bias, a, b), a @ b + bias)
    torch.testing.assert_close(fusion._scatter_add(a @ b, -1, index, a), (a @ b).scatter_add(-1, index, a))
    for x, dtype in (
        (a, None),
        (a, torch.float64),
        (a > 0, None),
        (a.masked_fill(index == 0, torch.inf), None),
    ):
        torch.testing.assert_close(fusion._cumsum(x, -1, dtype), x.cumsum(-1, dtype=dtype))


def test_inductor_knows_every_option():
    from torch._inductor import config

    assert fusion.OPTIONS.keys() <= config.get_config_copy().keys()


def test_a_gru_that_takes_its_steps_side_by_side_has_the_gradients_of_one_that_takes_them_in_turn():
    torch.manual_seed(0)
    weights = GRUWeights(*(torch.randn(2, *shape, 15).requires_grad_() for shape in [(4,), (), (5,), ()]))
    h, values = torch.randn(2, 3, 5, requires_grad=True), torch.randn(2, 6, 3, 2, requires_grad=True)
    tokens, first = Sparse(torch.randint(4, values.shape), values), torch.rand(2, 6, 3) < 0.25
    states, gates = torch.empty(2, 6, 3, 5), torch.empty(2, 6, 3, 20)
    with torch.no_grad():
        for t in range(6):
            token = Sparse(tokens.index[:, t], values.detach()[:, t])
            gru_step(weights, states[:, t - 1] if t else h, token, first[:, t], (states[:, t], gates[:, t]))
    found = (
        gru_in_parallel(weights, h, tokens, first, states, gates),
        gru_definition(weights, h, tokens, first),
    )
    given = torch.randn(states.shape)
    ours, true = ([out, *torch.autograd.grad(out, [h, values, *weights], given)] for out in found)
    torch.testing.assert_close(ours, true, rtol=1e-4, atol=1e-4)
