"""The finite-volume scheme in torch.compile."""

import torch

from comparison import Skipped
from contenders import array_schemes


def solve(box, device, steps, **options):
    """One stage is compiled, in a third of a step's time: nothing could be fused across stages anyway."""
    if device == "gpu" and not torch.cuda.is_available():
        raise Skipped("PyTorch has no GPU")
    place = "cuda" if device == "gpu" else "cpu"
    state = [torch.from_numpy(field).to(place) for field in array_schemes.first_state(box)]
    weights = [state[0].new_tensor(weight) for weight in array_schemes.STAGE_WEIGHTS]

    # In this process: a pool of compilers for each setting would swamp the machine.
    @torch.compile(options={"compile_threads": 1, **options}, fullgraph=True, dynamic=False)
    def stage(start, state, weight):
        return array_schemes.stage(torch, start, state, weight)

    def fetch():
        return array_schemes.frame_of(box, [field.cpu().numpy() for field in state])

    while True:
        for _ in range(steps):
            start = [field.detach() for field in state]  # new names for the same memory, or it compiles twice
            for weight in weights:
                state = stage(start, state, weight)
        torch.get_device_module(place).synchronize()
        yield fetch
