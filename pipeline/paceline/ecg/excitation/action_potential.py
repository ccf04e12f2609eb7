"""The shape of the action potential.

It is exactly flat at rest and on the plateau, so tissue in either state can be skipped without error.
"""

from paceline.runtime.kernels import formula, single

ZERO, ONE, TWO, THREE = map(single, range(4))

AMPLITUDE_MV = single(100)
UPSTROKE_MS = single(6)
PLATEAU_SHARE = single(0.3)  # of the duration


@formula
def _smoothstep(x: float) -> float:
    return x * x * (THREE - TWO * x)


@formula
def voltage(since_ms: float, duration_ms: float) -> float:
    """mV above rest, `since_ms` after a cell fires. Repolarisation starts slowly and ends fast."""
    rise = min(max(since_ms / UPSTROKE_MS, ZERO), ONE)
    fall = min(max((since_ms / duration_ms - PLATEAU_SHARE) / (ONE - PLATEAU_SHARE), ZERO), ONE)
    return AMPLITUDE_MV * (_smoothstep(rise) - _smoothstep(fall * fall))
