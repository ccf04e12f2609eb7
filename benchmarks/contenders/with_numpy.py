"""Either scheme as NumPy slices."""

import numpy as np

from contenders import array_schemes


def solve(box, device, steps):
    state = array_schemes.first_state(box)

    def fetch():
        return array_schemes.frame_of(box, state)

    while True:
        for _ in range(steps):
            state = array_schemes.step(np, box.scheme, state)
        yield fetch
