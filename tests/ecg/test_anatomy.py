import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from paceline.ecg import load_case
from paceline.ecg.anatomy.crossing import find_crossing
from paceline.ecg.anatomy.heart import LV, RV
from paceline.ecg.anatomy.lattice import Lattice
from paceline.ecg.anatomy.mesh import Mesh, join
from paceline.ecg.anatomy.remesh import remesh
from paceline.ecg.case import Site
from paceline.ecg.subject import build_subject
from spheres import sphere_mesh


@pytest.fixture(params=["built-in", "visible human"])
def any_subject(request, subject):
    return (
        subject
        if request.param == "built-in"
        else build_subject(load_case(request.getfixturevalue("visible_human")))
    )


def test_the_lattice_is_close_packed():
    lattice, _ = Lattice.sample(np.ones((41, 42, 40), np.uint8), np.zeros(3), 1.3)
    assert len(lattice.sites) * lattice.cell_volume_mm3 == pytest.approx(40 * 41 * 39, rel=0.04)
    inner = np.flatnonzero((abs(lattice.positions - 20) < 10).all(axis=1))
    distances, nearest = KDTree(lattice.positions).query(lattice.positions[inner], 14)
    assert distances[:, 1:13] == pytest.approx(1.3, rel=1e-4)
    assert distances[:, 13] == pytest.approx(1.3 * 2**0.5, rel=1e-4)
    assert (
        np.sort(lattice.neighbours(inner, np.zeros(len(lattice.sites)))) == np.sort(nearest[:, 1:13])
    ).all()


@pytest.mark.parametrize(("given", "wanted"), [(60, 500), (9000, 50), (2000, 333)])
def test_remeshing_gives_the_exact_count_and_keeps_the_volume(given, wanted):
    points, triangles = sphere_mesh(1, given)
    original = Mesh(points * (60, 40, 25), triangles)
    mesh = remesh(original, wanted)
    checked = trimesh.Trimesh(mesh.points, mesh.triangles)
    assert len(checked.vertices) == wanted
    assert checked.is_volume
    assert checked.volume == pytest.approx(original.volume, rel=0.02)
    assert np.degrees(checked.face_angles.min()) > 20


def test_crossing_surfaces_are_found_where_they_cross():
    ball = Mesh(*sphere_mesh(30, 400))
    assert find_crossing(ball, ball) is None
    assert find_crossing(ball, Mesh(*sphere_mesh(20, 100, (5, 0, 0)))) is None
    assert find_crossing(ball, Mesh(*sphere_mesh(30, 300, (40, 0, 0))))[0] == pytest.approx(20, abs=1)


def test_the_heart_is_an_adults(any_subject):
    heart = any_subject.heart
    assert len(heart.sites) >= 50_000
    assert 120 < heart.ventricular.sum() * heart.cell_volume_mm3 / 1000 < 250
    left, back, up = heart.long_axis  # from the apex, which points left, forward and down
    assert left < -0.3
    assert min(back, up) > 0.3


def test_the_four_surfaces_are_closed_and_nested(any_subject):
    surfaces = any_subject.surfaces
    assert np.bincount(surfaces.surface).tolist() == [344, 1002, 278, 307]
    torso, epicardium, *cavities = meshes = [
        surfaces.keeping(surfaces.triangles[surfaces.surface[surfaces.triangles[:, 0]] == i])
        for i in range(4)
    ]
    assert all(trimesh.Trimesh(mesh.points, mesh.triangles).is_volume for mesh in meshes)
    assert all(map(torso.contains, epicardium.points[::10]))
    assert all(epicardium.contains(point) for cavity in cavities for point in cavity.points[::5])
    assert np.mean([epicardium.contains(point) for point in any_subject.heart.positions[::200]]) > 0.99


def test_sites_lie_where_their_coordinates_say(any_subject):
    heart = any_subject.heart

    def at(wall, height, angle_deg, depth=0.0):
        return heart.positions[heart.cell_of(Site(wall, height, angle_deg, depth))]

    assert at("lv", 0.5, 90)[2] > at("lv", 0.5, -90)[2] + 15  # the anterior wall is above the inferior one
    assert at("lv", 0.5, 180)[0] > at("lv", 0.5, 0)[0] > at("rv", 0.5, 0)[0]
    assert 5 < np.linalg.norm(at("lv", 0.5, 180, 1) - at("lv", 0.5, 180)) < 25
    assert at("ra", 0.5, 0)[0] < at("la", 0.5, 180)[0]
    assert np.sum(heart.wall == LV) > 1.5 * np.sum(heart.wall == RV)


def test_fibres_turn_from_a_right_handed_helix_to_a_left_handed_one(subject):
    heart = subject.heart
    middle = (heart.wall == LV) & (abs(heart.height - 0.65) < 0.1) & (abs(heart.angle_deg) > 110)
    fibres, positions = heart.fibres(60, -60)[middle], heart.positions[middle]
    around = np.cross(heart.long_axis, positions - heart.positions[heart.wall == LV].mean(axis=0))
    around /= np.linalg.norm(around, axis=1, keepdims=True)
    helix = np.degrees(np.arctan((fibres @ heart.long_axis) / (fibres * around).sum(axis=1)))
    assert np.polyfit(heart.depth[middle], helix, 1) == pytest.approx([-120, 60], abs=6)


@pytest.mark.parametrize("size_mm", [0.2, 3, 300])
def test_a_crossing_is_found_among_triangles_of_any_size(size_mm, monkeypatch):
    """A needle of a tetrahedron pokes through the middle of one triangle of a fine ball."""
    monkeypatch.setattr("paceline.ecg.anatomy.crossing.GROUP", 500)
    ball = Mesh(*sphere_mesh(30, 2000))
    middle = ball.corners[1234].mean(axis=0)
    corners = middle + np.vstack([-0.002 * middle, size_mm * (middle / 30 + 0.05 * np.eye(3))])
    needle = Mesh(corners, np.array([[0, 1, 2], [0, 2, 3], [0, 3, 1], [1, 3, 2]]))
    both = join([ball, needle])
    assert find_crossing(ball, needle) == pytest.approx(middle, abs=0.01)
    assert find_crossing(both, both) == pytest.approx(middle, abs=0.01)
    assert find_crossing(ball, Mesh(corners + 0.004 * middle, needle.triangles)) is None


def test_a_mesh_far_finer_than_wanted_still_takes_the_wanted_edge_lengths():
    mesh = remesh(Mesh(*sphere_mesh(100, 12_000)), 150, lambda points: 200 + points[:, 2])
    ends = mesh.points[mesh.edges]
    lengths, heights = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1), ends[..., 2].mean(axis=1)
    assert len(mesh.points) == 150
    assert lengths[heights > 50].mean() / lengths[heights < -50].mean() == pytest.approx(275 / 125, rel=0.2)
