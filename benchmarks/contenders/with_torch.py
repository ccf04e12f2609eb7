"""The finite-volume scheme in torch.compile."""

import functools

import torch

from comparison import Skipped
from contenders import array_schemes


def solve(box, device, steps):
    """Each part is compiled by itself: a whole stage did not compile for an H100 within a minute.

    The default mode already tunes the launches of such kernels.
    """
    if device == "gpu" and not torch.cuda.is_available():
        raise Skipped("PyTorch has no GPU")
    place = "cuda" if device == "gpu" else "cpu"
    state = [torch.from_numpy(field).to(place) for field in array_schemes.first_state(box)]
    weights = [state[0].new_tensor(weight) for weight in array_schemes.STAGE_WEIGHTS]

    whole = functools.cache(functools.partial(torch.compile, fullgraph=True, dynamic=False))

    def fetch():
        return array_schemes.frame_of(box, [field.cpu().numpy() for field in state])

    while True:
        for _ in range(steps):
            state = array_schemes.step(torch, box.scheme, state, whole, weights)
        torch.get_device_module(place).synchronize()
        yield fetch
