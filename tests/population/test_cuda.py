import pytest
import torch
from checked_code import REPLAYED
from helpers import SMALL, trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def train(built, updates):
    logs = torch.stack([built.update()[1].table.clone() for _ in range(updates)])
    return logs, built.state_dict()


@pytest.mark.filterwarnings("error:.*could not be (compiled|captured)")
@pytest.mark.parametrize("name", sorted(REPLAYED.keys() - {"SOAP"}))  # whose bases are not unique
def test_cuda_trains_as_the_cpu_does_and_resumes_exactly(name, monkeypatch):
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)
    # A large eps, or Adam would magnify the rounding of gradients that are nearly zero.
    keys = *SMALL, *REPLAYED[name], "optimizer.eps=1e-3"
    cpu, cuda, resumed = (trainer(*keys, device=device) for device in ("cpu", "cuda", "cuda"))
    torch.testing.assert_close(train(cuda, 6), train(cpu, 6), check_device=False, rtol=1e-2, atol=1e-3)
    if cuda.rollout.env.spec.model:
        assert cuda._update_quickly.refusal is None and len(cuda._update_quickly.calls) == 1
        resumed.load_state_dict(cuda.state_dict())
        torch.testing.assert_close(train(resumed, 4), train(cuda, 4), rtol=0, atol=0)
