"""The body as a volume conductor, by linear boundary elements.

With g the potential of the sources in a boundless medium of unit conductivity, and c the mean of the
conductivities on the two sides of a node, collocation gives A phi = g. Cells lie much nearer to the heart's
surfaces than an edge is long, so the solve takes g's projection onto the hat functions, gp = M^-1 b, in
place of its values at the nodes:

    phi = A^-1 gp + (g - gp) / c
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from paceline.ecg.anatomy.surfaces import Surfaces
from paceline.ecg.potentials.integrals import hat_fields, point_fields, solid_angles
from paceline.ecg.subject_keys import Conductivities
from paceline.runtime.arrays import Array, on_all_cores, unit


@dataclass(frozen=True)
class Conductor:
    """phi = b @ from_hats + g * from_points."""

    surfaces: Surfaces
    from_hats: Array
    from_points: Array

    def potentials(self, positions_mm: Array, dipoles: Array) -> Array:
        """mV at every node from dipoles in mV S/m mm^2, summed one by one, up to a constant."""
        mesh, total = self.surfaces, np.zeros((2, len(self.from_points)))
        for start in range(0, len(dipoles), 256):
            sources = np.array(positions_mm[start : start + 256].T, float, order="C")
            moments = dipoles[start : start + 256].T
            total[0] += np.tensordot(
                hat_fields(sources, mesh.corners, mesh.triangles, len(mesh.points)), moments
            )
            total[1] += np.tensordot(point_fields(sources, mesh.points), moments)
        return np.asarray(total[0] @ self.from_hats + total[1] * self.from_points)


def build_conductor(surfaces: Surfaces, conductivity: Conductivities) -> Conductor:
    torso, muscle, blood = conductivity.torso_s_m, conductivity.muscle_s_m, conductivity.blood_s_m
    inside = np.array([torso, muscle, blood, blood])[surfaces.surface]
    outside = np.array([0.0, torso, muscle, muscle])[surfaces.surface]
    mean = (inside + outside) / 2

    count, corners, normals = len(mean), surfaces.corners, unit(surfaces.area_vectors)
    angles = np.vstack(
        on_all_cores(
            lambda points: solid_angles(points, corners, surfaces.triangles, normals, count),
            np.array_split(surfaces.points, 32),
        )
    )
    # From a point on it, a closed surface fills half the view.
    own = surfaces.surface[:, None] == surfaces.surface
    angles[np.diag_indices(count)] += 2 * np.pi - angles.sum(axis=1, where=own)
    system = np.diag(mean) - angles * (inside - outside) / (4 * np.pi)
    # An insulated body fixes potentials only up to a constant: deflation picks one.
    skin = surfaces.surface == 0
    system[:, skin] += torso / skin.sum()

    response = linalg.inv(system, overwrite_a=True) - np.diag(1 / mean)
    return Conductor(surfaces, splu(_mass_matrix(surfaces)).solve(response.T), 1 / mean)


def _mass_matrix(surfaces: Surfaces) -> sparse.csc_array:
    rows, columns = np.repeat(surfaces.triangles, 3, axis=1), np.tile(surfaces.triangles, 3)
    values = surfaces.areas[:, None] * (1 + np.eye(3)).ravel() / 12
    return sparse.csc_array((values.ravel(), (rows.ravel(), columns.ravel())))
