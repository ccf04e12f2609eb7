"""The shape of the action potential.

It is exactly flat at rest and on the plateau, so tissue in either state can be skipped without error.
"""

import numpy as np

from paceline.runtime.kernels import formula

# A float32 times a plain literal would become a float64 under Numba.
ZERO, ONE, TWO, THREE, FOUR, FIVE = np.arange(6, dtype=np.float32)

AMPLITUDE_MV = np.float32(100)
UPSTROKE_MS = np.float32(6)
PLATEAU_SHARE = np.float32(0.35)  # of the duration


@formula
def voltage(since_ms: float, duration_ms: float) -> float:
    """mV above rest, `since_ms` after a cell fires. Repolarisation starts slowly and ends fast."""
    rise = min(max(since_ms / UPSTROKE_MS, ZERO), ONE)
    fall = min(max((since_ms / duration_ms - PLATEAU_SHARE) / (ONE - PLATEAU_SHARE), ZERO), ONE)
    risen = rise * rise * (THREE - TWO * rise)
    fallen = fall * fall * fall * fall * (FIVE - FOUR * fall)
    return AMPLITUDE_MV * (risen - fallen)
