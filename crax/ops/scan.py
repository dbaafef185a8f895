"""The backward recurrence behind returns and advantages."""

from typing import Any

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits

_has_kernels = Definitions(lambda: [(globals(), "reverse_scan")])


def reverse_scan(x: Tensor, decay: Tensor) -> Tensor:
    """y_t = x_t + decay_t · y_{t+1}, with 0 past the end. All [seeds, time, lanes]; no gradients."""
    y = x.detach().clone(memory_format=torch.contiguous_format)
    if _has_kernels() and y.ndim == 3 and fits(torch.float32, y.shape, y, decay):
        _scan(y, decay)
    else:
        # Each round doubles how far ahead a step has summed. A GPU would launch a kernel for every step.
        decay = decay.detach().expand_as(y)
        for power in range((y.shape[1] - 1).bit_length()):
            y, decay = y + decay * _later(y, 2**power), decay * _later(decay, 2**power)
    return y


def _later(x: Tensor, steps: int) -> Tensor:
    return torch.cat([x[:, steps:], torch.zeros_like(x[:, :steps])], dim=1)


@Kernel
def _scan(y: Any, decay: Any) -> None:
    for s in range(len(y)):
        for t in range(y.shape[1] - 2, -1, -1):
            for lane in range(y.shape[2]):
                y[s, t, lane] += decay[s, t, lane] * y[s, t + 1, lane]
