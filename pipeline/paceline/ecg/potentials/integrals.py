"""Integrals of the boundary-element method over flat triangles with linear hat functions."""

from math import atan2, log, pi, sqrt

import numpy as np

from paceline.runtime.arrays import Array
from paceline.runtime.kernels import cpu_kernel, formula

Vector = tuple[float, float, float]

SOFTENING_MM = 0.75  # a dipole is spread over a ball of this radius
CLOSED_FORM_EDGES = 1.5  # nearer than this many edge lengths, three points are too few
SOLID_ANGLE_EDGES = 3.0  # the same for the system's own entries, whose errors the solve magnifies


@formula
def _row(array: Array, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@formula
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@formula
def _scaled(scale: float, a: Vector) -> Vector:
    return scale * a[0], scale * a[1], scale * a[2]


@formula
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@formula
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@formula
def _dipole_field(offset: Vector) -> Vector:
    """Potential at `offset` from unit dipoles along x, y and z, in an endless medium of 1 S/m."""
    squared = max(_dot(offset, offset), SOFTENING_MM**2)
    return _scaled(1 / (4 * pi * squared * sqrt(squared)), offset)


@formula
def _edge(a: Vector, b: Vector, ra: float, rb: float) -> tuple[float, float]:
    """Means of 1 / r along the edge from a to b, weighted by the hat function of a and of b."""
    along = _minus(b, a)
    squared = _dot(along, along)
    length = sqrt(squared)
    mean = log((ra + rb + length) / max(ra + rb - length, 1e-9)) / length
    toward_b = (rb - ra - _dot(a, along) * mean) / squared
    return mean - toward_b, toward_b


@cpu_kernel
def _hat_integrals(corners: Array, point: Vector, out: Array) -> None:
    """Row k of `out` becomes the integral of hat_k y / |y|^3 over a triangle, y measured from `point`.

    The part along the normal is the corner's share of the solid angle; the rest follows from Gauss's theorem.
    """
    y = _minus(_row(corners, 0), point), _minus(_row(corners, 1), point), _minus(_row(corners, 2), point)
    r = sqrt(_dot(y[0], y[0])), sqrt(_dot(y[1], y[1])), sqrt(_dot(y[2], y[2]))
    area_vector = _cross(_minus(y[1], y[0]), _minus(y[2], y[0]))
    twice_area = sqrt(_dot(area_vector, area_vector))
    normal = _scaled(1 / twice_area, area_vector)
    height = _dot(y[0], normal)
    spread = r[0] * r[1] * r[2] + r[0] * _dot(y[1], y[2]) + r[1] * _dot(y[0], y[2]) + r[2] * _dot(y[0], y[1])
    solid_angle = 2 * atan2(height * twice_area, spread)
    # Edge k faces corner k. Its outward normal has the edge's length.
    outward = (
        _cross(_minus(y[2], y[1]), normal),
        _cross(_minus(y[0], y[2]), normal),
        _cross(_minus(y[1], y[0]), normal),
    )
    means = _edge(y[1], y[2], r[1], r[2]), _edge(y[2], y[0], r[2], r[0]), _edge(y[0], y[1], r[0], r[1])
    single_layer = -height * solid_angle
    for k in range(3):
        single_layer += _dot(outward[k], y[(k + 1) % 3]) * (means[k][0] + means[k][1])
    for k in range(3):
        after, before = (k + 1) % 3, (k + 2) % 3
        share = _dot(outward[k], y[after]) * solid_angle
        for edge in range(3):
            share += height * _dot(outward[k], outward[edge]) * (means[edge][0] + means[edge][1])
        for axis in range(3):
            rim = outward[after][axis] * means[after][1] + outward[before][axis] * means[before][0]
            out[k, axis] = (share * normal[axis] - single_layer * outward[k][axis]) / twice_area - rim


@formula
def _centre(a: Vector, b: Vector, c: Vector) -> Vector:
    return (a[0] + b[0] + c[0]) / 3, (a[1] + b[1] + c[1]) / 3, (a[2] + b[2] + c[2]) / 3


@formula
def _gauss_point(corner: Vector, centre: Vector) -> Vector:
    """Halfway from the centre to a corner, where the hats are 2/3, 1/6 and 1/6."""
    return _scaled(0.5, _minus(corner, _scaled(-1, centre)))


@formula
def _longest_squared(a: Vector, b: Vector, c: Vector) -> float:
    ab, ac, bc = _minus(b, a), _minus(c, a), _minus(c, b)
    return max(_dot(ab, ab), _dot(ac, ac), _dot(bc, bc))


@cpu_kernel
def solid_angles(points: Array, corners: Array, triangles: Array, nodes: int) -> Array:
    """The solid angle under which each node's hat function is seen from each of `points` (3, n)."""
    angles, integrals = np.zeros((nodes, points.shape[1])), np.empty((3, 3))
    xs, ys, zs = points[0], points[1], points[2]
    own = np.empty((3, len(xs)))
    for t in range(len(triangles)):
        a, b, c = _row(corners[t], 0), _row(corners[t], 1), _row(corners[t], 2)
        centre, area_vector = _centre(a, b, c), _scaled(0.5, _cross(_minus(b, a), _minus(c, a)))
        normal = _scaled(1 / sqrt(_dot(area_vector, area_vector)), area_vector)
        for k in range(3):
            gauss, out = _gauss_point(_row(corners[t], k), centre), own[k]
            for i in range(len(xs)):
                y = _minus(gauss, (xs[i], ys[i], zs[i]))
                out[i] = _dot(y, area_vector) / (18 * _dot(y, y) * sqrt(_dot(y, y)))
        reach = SOLID_ANGLE_EDGES**2 * _longest_squared(a, b, c)
        for i in range(len(xs)):
            point = xs[i], ys[i], zs[i]
            offset = _minus(centre, point)
            if _dot(offset, offset) > reach:
                for k in range(3):
                    angles[triangles[t, k], i] += 3 * own[k, i] + own[0, i] + own[1, i] + own[2, i]
            elif abs(_dot(offset, normal)) > 1e-9:
                _hat_integrals(corners[t], point, integrals)
                for k in range(3):
                    angles[triangles[t, k], i] += _dot(_row(integrals, k), normal)
    return angles


@cpu_kernel
def point_fields(sources: Array, targets: Array) -> Array:
    """The field of unit dipoles at `sources` (3, n), by target, axis and source."""
    fields = np.empty((len(targets), 3, sources.shape[1]))
    xs, ys, zs = sources[0], sources[1], sources[2]
    for i in range(len(targets)):
        target, out = _row(targets, i), fields[i]
        for s in range(len(xs)):
            out[0, s], out[1, s], out[2, s] = _dipole_field(_minus(target, (xs[s], ys[s], zs[s])))
    return fields


@cpu_kernel
def hat_fields(sources: Array, corners: Array, triangles: Array, nodes: int) -> Array:
    """The same field, integrated against each node's hat function over the given triangles."""
    count = sources.shape[1]
    fields, own, integrals = np.zeros((nodes, 3 * count)), np.empty((3, 3 * count)), np.empty((3, 3))
    xs, ys, zs = sources[0], sources[1], sources[2]
    at_points = np.empty((3, 3, count))
    for t in range(len(triangles)):
        a, b, c = _row(corners[t], 0), _row(corners[t], 1), _row(corners[t], 2)
        ab, ac = _minus(b, a), _minus(c, a)
        area = sqrt(_dot(_cross(ab, ac), _cross(ab, ac))) / 2
        centre = _centre(a, b, c)
        for k in range(3):
            gauss, out = _gauss_point(_row(corners[t], k), centre), at_points[k]
            for s in range(count):
                out[0, s], out[1, s], out[2, s] = _dipole_field(_minus(gauss, (xs[s], ys[s], zs[s])))
        flat = at_points.reshape(3, 3 * count)
        for k in range(3):
            for j in range(3 * count):
                own[k, j] = area / 18 * (3 * flat[k, j] + flat[0, j] + flat[1, j] + flat[2, j])
        reach = CLOSED_FORM_EDGES**2 * _longest_squared(a, b, c)
        for s in range(count):
            source = xs[s], ys[s], zs[s]
            if _dot(_minus(source, centre), _minus(source, centre)) < reach:
                _hat_integrals(corners[t], source, integrals)
                for k in range(3):
                    for axis in range(3):
                        own[k, axis * count + s] = integrals[k, axis] / (4 * pi)
        for k in range(3):
            total = fields[triangles[t, k]]
            for j in range(3 * count):
                total[j] += own[k, j]
    return fields.reshape(nodes, 3, count)
