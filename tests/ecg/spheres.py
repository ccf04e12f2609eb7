"""Exact potentials in concentric spheres, as Legendre series. Shares no code with paceline."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.special import legendre_p_all

RADII = np.array([45.0, 58.0, 150.0])  # blood, muscle, torso


def sphere_mesh(radius, nodes, centre=(0, 0, 0)):
    k = np.arange(nodes) + 0.5
    polar, turn = np.arccos(1 - 2 * k / nodes), np.pi * (1 + np.sqrt(5)) * k
    points = np.column_stack([np.sin(polar) * np.cos(turn), np.sin(polar) * np.sin(turn), np.cos(polar)])
    triangles = ConvexHull(points).simplices.astype(np.int64)
    inward = np.linalg.det(points[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    return radius * points + centre, triangles


def _point_source(n, source, sigma):
    """Degree n of a unit current at radius `source`: its value on each sphere, and the slope in `source`."""
    a, b, c = RADII
    blood, muscle, torso = sigma
    if n == 0:  # only the source's radius matters, and only to what lies inside it
        return np.array([[1 / source, -1 / source**2], [0, 0], [0, 0]]) / (4 * np.pi * muscle)
    # Unknowns: (r/a)^n in the blood; (r/b)^n, (a/r)^(n+1) in the muscle; (r/c)^n, (b/r)^(n+1) in the torso.
    up, down, up2, down2 = (a / b) ** n, (a / b) ** (n + 1), (b / c) ** n, (b / c) ** (n + 1)
    system = [
        [1, -up, -1, 0, 0],
        [blood * n, -muscle * n * up, muscle * (n + 1), 0, 0],
        [0, -1, -down, up2, 1],
        [0, -muscle * n, muscle * (n + 1) * down, torso * n * up2, -torso * (n + 1)],
        [0, 0, 0, n, -(n + 1) * down2],
    ]
    inner = (a / source) ** n / source * np.array([1, -(n + 1) / source]) / (4 * np.pi * muscle)
    outer = (source / b) ** n / b * np.array([1, n / source]) / (4 * np.pi * muscle)
    x = np.linalg.solve(system, [inner, muscle * n * inner, outer, -muscle * (n + 1) * outer, [0, 0]])
    return np.array([x[0], x[3] * up2 + x[4], x[3] + x[4] * down2])


def dipole_potentials(directions, sphere, source, dipole, sigma, terms=600, shrink=1.0):
    """At unit `directions` on the spheres numbered `sphere`, from a dipole at `source`.

    For points in the blood, `shrink` is their share of its radius: there, degree n goes as r^n.
    """
    radius = np.linalg.norm(source)
    axis, degrees = source / radius, np.arange(terms)
    series = np.array([_point_source(n, radius, sigma) for n in degrees])[:, sphere]
    series = series * (shrink ** degrees[:, None])[..., None]
    cosine = np.clip(directions @ axis, -1, 1)
    legendre, slope = legendre_p_all(terms - 1, cosine, diff_n=1)
    sideways = (directions - cosine[:, None] * axis) @ dipole / radius
    return (series[..., 1] * legendre).sum(axis=0) * (dipole @ axis) + (series[..., 0] * slope).sum(
        axis=0
    ) * sideways


def shell_potentials(directions, sphere, shell, voltage, intracellular, sigma, terms=150):
    """From Vm = voltage(radius, cosine of the polar angle) between the radii `shell`.

    With uniform conductivities, that equals a double layer of strength sigma_i Vm on the shell's two faces.
    """
    cosine, weight = np.polynomial.legendre.leggauss(2000)
    at_nodes = legendre_p_all(terms - 1, directions[:, 2])[0]
    at_quadrature = legendre_p_all(terms - 1, cosine)[0]
    total = 0
    for radius, outward in zip(shell, (-1, 1), strict=True):
        layer = (
            -outward
            * intracellular
            * 2
            * np.pi
            * radius**2
            * (at_quadrature @ (weight * voltage(radius, cosine)))
        )
        total += sum(
            layer[n] * _point_source(n, radius, sigma)[sphere, 1] * at_nodes[n] for n in range(terms)
        )
    return total
