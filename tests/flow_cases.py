"""Small flows that between them use every kind of boundary."""

from paceline.flow import load_case

STIRRED = {
    "density": "1 + 0.1 * sin(2 * pi * x) * cos(2 * pi * y)",
    "pressure": "0.7 + 0.1 * exp(-30 * ((x - 0.3)**2 + (y - 0.6)**2))",
    "u": "0.1 * sin(2 * pi * y)",
    "v": "0.05 * cos(2 * pi * x)",
}
LID = {"kind": "wall", "velocity": 0.2, "temperature": 0.8}
INFLOW = {"kind": "inflow", "density": 1.1, "pressure": 0.8, "u": 0.4, "v": -0.1}
BOUNDARIES = {
    "walls": ("wall", LID, "slip", LID),
    "periodic": ("periodic",) * 4,
    "channel": ("periodic", "periodic", "wall", LID),
    "chimney": ("slip", LID, "periodic", "periodic"),
    "open": (INFLOW, "outflow", "outflow", INFLOW),
}
EVERY_KIND = [
    (scheme, kinds)
    for scheme in ("finite-volume", "central")
    for kinds in BOUNDARIES
    if (scheme, kinds) != ("central", "open")
]


def stirred(scheme, kinds, **changes):
    sides = dict(zip(("left", "right", "bottom", "top"), BOUNDARIES[kinds], strict=True))
    settings = {"cells": (67, 45), "end_time": 0.12, "frames": 3, "gas": {"viscosity": 0.002}}
    return load_case("pulse", scheme=scheme, initial=STIRRED, boundaries=sides, **settings | changes)
