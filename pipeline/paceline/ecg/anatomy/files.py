"""Reading a subject's own label map, torso and electrode table."""

import csv
import itertools
import re
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from paceline.ecg.anatomy.mesh import Mesh, check_closed, describe_place, find_crossing
from paceline.ecg.anatomy.remesh import Shape
from paceline.ecg.anatomy.volume import ELECTRODES, Anatomy, Part, Volume
from paceline.ecg.subject_keys import AnatomyFiles, Labels
from paceline.runtime.arrays import Array
from paceline.runtime.errors import InputError, import_io

TO_LPS = {"LPS": np.array([1.0, 1.0, 1.0]), "RAS": np.array([-1.0, -1.0, 1.0])}
HEART_EXTENT_MM = (30, 300)
TORSO_EXTENT_MM = (100, 2500)
OFF_SKIN_MM = 20


def read_anatomy(files: AnatomyFiles) -> Anatomy:
    torso = read_torso(Path(files.torso), files.mesh_frame)
    electrodes = read_electrodes(Path(files.electrodes)) * TO_LPS[files.mesh_frame]
    _check_electrodes(electrodes, torso, files)
    return Anatomy(read_labels(Path(files.heart), files.labels), torso, electrodes)


def read_labels(path: Path, labels: Labels) -> Volume:
    """A NIfTI label map, resampled to 1 mm along the axes of LPS."""
    nibabel = import_io("nibabel")
    try:
        image = nibabel.squeeze_image(nibabel.load(path))
        values = np.asanyarray(image.dataobj)
        placed = image.header["sform_code"] or image.header["qform_code"]
        unit_mm = {"meter": 1e3, "micron": 1e-3}.get(image.header.get_xyzt_units()[0], 1.0)
    except Exception as error:  # a damaged file raises whatever its decoder meets first
        raise InputError(f"{path} is not a NIfTI label map that can be read: {error}") from error
    if values.ndim != 3:
        raise InputError(f"{path} has {values.ndim} dimensions: save one 3-D label map")
    if not placed:
        raise InputError(
            f"{path} has no sform or qform, so its place in the body is unknown: save it with one"
        )
    values = np.rint(values) if values.dtype.kind == "f" else values
    parts = np.zeros(values.shape, np.uint8)
    for part in Part:
        numbers = getattr(labels, part.name.lower())
        found = np.isin(values, numbers)
        if not found.any():
            raise InputError(
                f"{path} has no voxel labelled {list(numbers)}: correct anatomy.labels.{part.name.lower()}"
            )
        parts[found] = part

    to_lps = image.affine[:3] * TO_LPS["RAS"][:, None] * unit_mm
    (box,) = ndimage.find_objects(np.minimum(parts, 1))
    corners = np.array(list(itertools.product(*[(axis.start - 1, axis.stop) for axis in box], [1])))
    corners = corners @ to_lps.T
    extent = max((axis.stop - axis.start) * np.linalg.norm(to_lps[:, i]) for i, axis in enumerate(box))
    _check_extent(f"the heart in {path}", extent, HEART_EXTENT_MM, "check its voxel size and anatomy.labels")
    # The new grid passes through a voxel's centre, so a map that is already at 1 mm is copied exactly.
    origin = corners[0] + np.floor(corners.min(axis=0) - corners[0])
    shape = np.ceil(corners.max(axis=0) - origin).astype(int) + 1
    inverse = np.linalg.inv(to_lps[:, :3])
    offset = inverse @ (origin - to_lps[:, 3])
    resampled = ndimage.affine_transform(parts, inverse, offset, tuple(shape), order=0, mode="grid-constant")
    return Volume(resampled, origin).cropped()


def read_torso(path: Path, frame: str) -> Mesh:
    trimesh = import_io("trimesh")
    try:
        loaded = trimesh.load(path, force="mesh", process=False)
        loaded.merge_vertices(merge_tex=True, merge_norm=True)
        points, triangles = np.array(loaded.vertices, float), np.array(loaded.faces, np.int64)
    except Exception as error:  # as above
        raise InputError(f"{path} is not an STL, PLY or OBJ mesh that can be read: {error}") from error
    if not len(triangles) or not np.isfinite(points).all():
        raise InputError(f"{path} holds no usable triangles: export the torso again as STL, PLY or OBJ")
    whole = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    torso = Mesh(points * TO_LPS[frame], triangles).keeping(triangles[whole])
    name = f"the torso in {path}"
    _check_extent(name, np.ptp(torso.points, axis=0).max(), TORSO_EXTENT_MM, "save it in millimetres")
    check_closed(torso, name)
    if (place := find_crossing(torso, torso)) is not None:
        raise InputError(f"{name} crosses itself near {describe_place(place)}: mend it in a mesh editor")
    return torso.outward()


def read_electrodes(path: Path) -> Array:
    """The ten standard electrodes, from rows of a name and x, y and z in mm. Other rows are passed over."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    delimiter = max(";\t,", key=lambda mark: sum(line.count(mark) >= 3 for line in lines))
    columns = [1, 2, 3]
    found: dict[str, list[float]] = {}
    for number, line in enumerate(lines, start=1):
        row = [
            cell.strip().upper()
            for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
        axes = [re.sub(r"[\W_]*(MM\W*)?$", "", cell) for cell in row]
        if {"X", "Y", "Z"} <= set(axes):
            columns = [axes.index(axis) for axis in "XYZ"]
        elif re.search(r"\b[XYZ][\W_]+C?M\b", " ".join(row)):
            raise InputError(f"{path}, line {number}: give the electrodes' positions in millimetres")
        elif names := [cell for cell in row if cell in ELECTRODES]:
            if names[0] in found:
                raise InputError(f"{path}, line {number}: electrode {names[0]} is listed twice")
            found[names[0]] = _position(row, columns, f"{path}, line {number}")
    if missing := [name for name in ELECTRODES if name not in found]:
        raise InputError(f"{path} lacks {', '.join(missing)}: it needs a row of name,x_mm,y_mm,z_mm for each")
    return np.array([found[name] for name in ELECTRODES])


def _position(row: list[str], columns: list[int], where: str) -> list[float]:
    try:
        position = [float(row[column].replace(",", ".")) for column in columns]
    except (ValueError, IndexError):
        position = [np.nan]
    if not np.isfinite(position).all():
        raise InputError(f"{where}: expected a name and three numbers, not {' | '.join(row)}")
    return position


def _check_extent(name: str, extent_mm: float, limits: tuple[int, int], remedy: str) -> None:
    if not limits[0] <= extent_mm <= limits[1]:
        raise InputError(f"{name} is {extent_mm:.3g} mm across, not {limits[0]} to {limits[1]}: {remedy}")


def _check_electrodes(electrodes: Array, torso: Mesh, files: AnatomyFiles) -> None:
    gaps, _ = KDTree(Shape(torso, 20_000).mesh.points).query(electrodes)
    if gaps.max() > OFF_SKIN_MM:
        raise InputError(
            f"electrode {ELECTRODES[gaps.argmax()]} is {gaps.max():.0f} mm from the torso: "
            f"give {files.electrodes} in the torso's frame, in millimetres"
        )
    for i, j in KDTree(electrodes).query_pairs(3):
        raise InputError(
            f"electrodes {ELECTRODES[i]} and {ELECTRODES[j]} coincide: correct {files.electrodes}"
        )
    # A heart turned half round still fits in the chest, so only the electrodes can tell.
    right_arm, left_arm = electrodes[:2]
    if left_arm[0] < right_arm[0]:
        raise InputError(
            f'with mesh_frame = "{files.mesh_frame}", electrode LA lies on the right of the body: '
            "use the other frame, or check the electrodes' names"
        )
