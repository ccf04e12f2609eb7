"""Near-field gravity, the costly part of a fast multipole method: a box of n bodies costs n^2.

    python examples/nbody.py tcp://HOST:8786

It needs only paceline's public names. GPU workers need CuPy.
"""

import importlib
import sys

import numpy as np
from distributed import Client

import paceline

SOFTENING = 1e-3
PAIRS_AT_ONCE = 2**18


def near_field(bodies):
    """The acceleration of each body by the others in its box. The rows of `bodies` are x, y, z and mass."""
    xp = importlib.import_module("cupy") if paceline.current_device() == "gpu" else np
    bodies = xp.asarray(bodies)
    positions, masses, rows = bodies[:, :3], bodies[:, 3], max(PAIRS_AT_ONCE // len(bodies), 1)
    parts = []
    for start in range(0, len(bodies), rows):
        apart = positions - positions[start : start + rows, None]
        pull = masses * ((apart**2).sum(axis=2) + SOFTENING**2) ** -1.5
        parts.append((pull[:, :, None] * apart).sum(axis=1))
    accelerations = xp.concatenate(parts)
    return accelerations if xp is np else accelerations.get()


def star_cluster(count, seed=0):
    """Bodies of equal mass in a Plummer sphere: dense in the middle, so that boxes are very unequal."""
    random = np.random.default_rng(seed)
    radii = (random.uniform(0, 0.95, count) ** (-2 / 3) - 1) ** -0.5
    directions = random.normal(size=(count, 3))
    positions = radii[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return np.column_stack([positions, np.full(count, 1 / count)])


def boxes_of(bodies, side):
    """The numbers of the bodies in each cube that has any."""
    _, box, counts = np.unique(bodies[:, :3] // side, axis=0, return_inverse=True, return_counts=True)
    return np.split(np.argsort(box.ravel(), kind="stable"), counts.cumsum()[:-1])


def near_forces(client, bodies, side):
    boxes = boxes_of(bodies, side)
    futures = paceline.map(client, near_field, [bodies[box] for box in boxes], cost=lambda box: len(box) ** 2)
    accelerations = np.empty((len(bodies), 3))
    accelerations[np.concatenate(boxes)] = np.concatenate(client.gather(futures))
    return accelerations


if __name__ == "__main__":
    with Client(sys.argv[1]) as client, paceline.record(client) as schedule:
        near_forces(client, star_cluster(100_000), side=1.0)
    print(schedule)
    schedule.plot().savefig("nbody.png")
