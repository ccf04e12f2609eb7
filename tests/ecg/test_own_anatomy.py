"""The built-in subject, saved as a user's files would be, and then spoiled in the ways that theirs are."""

import shutil

import nibabel
import numpy as np
import pytest
import trimesh
from click.testing import CliRunner

from paceline import InputError
from paceline.cli import main
from paceline.ecg import load_case, simulate
from paceline.ecg.anatomy.builtin import builtin_anatomy
from paceline.ecg.anatomy.electrode_files import read_electrodes
from paceline.ecg.anatomy.files import read_anatomy
from paceline.ecg.anatomy.volume import ELECTRODES, Part

CASE = """
[anatomy]
heart = "heart.nii.gz"
torso = "torso.stl"
electrodes = "electrodes.csv"
mesh_frame = "LPS"
[anatomy.labels]
""" + "".join(f"{part.name.lower()} = [{10 * part}]\n" for part in Part)


@pytest.fixture(scope="module")
def anatomy():
    return builtin_anatomy()


def save_heart(folder, anatomy, shift=(0, 0, 0), values=None):
    affine = np.eye(4)
    affine[:3, 3] = anatomy.heart.origin_mm + shift
    values = 10 * anatomy.heart.parts if values is None else values
    nibabel.save(nibabel.Nifti1Image(values, np.diag([-1, -1, 1, 1]) @ affine), folder / "heart.nii.gz")


def save_torso(folder, points, triangles):
    trimesh.Trimesh(points, triangles, process=False).export(folder / "torso.stl")


def save_electrodes(folder, positions):
    rows = [
        ",".join([name, *map(str, position)]) for name, position in zip(ELECTRODES, positions, strict=True)
    ]
    (folder / "electrodes.csv").write_text("\n".join(["name,x_mm,y_mm,z_mm", *rows]))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def folder(tmp_path, anatomy):
    folder = tmp_path / "my données"
    folder.mkdir()
    save_heart(folder, anatomy)
    save_torso(folder, anatomy.torso.points, anatomy.torso.triangles)
    save_electrodes(folder, anatomy.electrodes)
    (folder / "case.toml").write_text(CASE)
    return folder


def test_files_in_other_conventions_give_the_built_in_leads(folder, anatomy, sinus):
    values = (10 * anatomy.heart.parts).astype(np.float32)
    values[:8] = 99  # a label that the case does not list
    save_heart(folder, anatomy, values=values)
    reordered = nibabel.load(folder / "heart.nii.gz").as_reoriented([[2, -1], [0, 1], [1, -1]])
    nibabel.save(reordered, folder / "heart.nii.gz")
    save_torso(folder, anatomy.torso.points * (-1, -1, 1), anatomy.torso.triangles[:, ::-1])
    save_electrodes(folder, anatomy.electrodes * (-1, -1, 1))
    edit(folder / "case.toml", "LPS", "RAS")
    result = simulate(load_case(folder / "case.toml", outputs="leads", windows_per_task=100), device="cpu")
    assert np.array_equal(result.cell_position, sinus.cell_position)
    assert np.linalg.norm(result.ecg - sinus.ecg) < 0.02 * np.linalg.norm(sinus.ecg)


def test_unequal_voxels_are_resampled(folder, anatomy):
    image = nibabel.load(folder / "heart.nii.gz")
    nibabel.save(image.slicer[:, ::2, ::3], folder / "heart.nii.gz")
    parts = read_anatomy(load_case(folder / "case.toml").anatomy).heart.parts
    assert np.bincount(parts.ravel())[1:] == pytest.approx(
        np.bincount(anatomy.heart.parts.ravel())[1:], rel=0.03
    )


def test_an_edited_file_is_not_answered_from_the_cache(folder, anatomy):
    case = load_case(
        folder / "case.toml", outputs="leads", windows_per_task=100, duration_ms=400, spacing_mm=2
    )
    before = simulate(case, device="cpu").ecg
    save_electrodes(folder, anatomy.electrodes[[0, 1, 2, 3, 9, 5, 6, 7, 8, 4]])
    after = simulate(case, device="cpu").ecg
    assert after.sel(lead="V6").values == pytest.approx(before.sel(lead="V1").values, abs=0.03)


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "Electrodes, subject 1\n\n" + text.lower().replace(",", " , ") + "\n,,,\n",
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
        lambda text: text.split("\n", 1)[1],
    ],
    ids=["Windows", "semicolons", "tabs", "typed by hand", "other column order", "no header"],
)
def test_electrode_tables_as_people_save_them(folder, anatomy, spell):
    path = folder / "electrodes.csv"
    path.write_bytes(spell(path.read_text()).encode())
    assert list(table := read_electrodes(path)) == list(ELECTRODES)
    assert np.array_equal(list(table.values()), anatomy.electrodes)


def test_electrodes_in_other_units_are_refused(folder):
    edit(folder / "electrodes.csv", "_mm", "_in")
    with pytest.raises(InputError, match="x_in has no known unit"):
        read_electrodes(folder / "electrodes.csv")


def folded(torso):
    points = torso.points.copy()
    points[points[:, 1].argmin(), 1] += 400
    return points, torso.triangles


SPOILS = {
    "torso.stl, which is not a file": lambda folder, _: (folder / "torso.stl").unlink(),
    "is open near": lambda folder, a: save_torso(folder, a.torso.points, a.torso.triangles[5:]),
    "crosses itself near": lambda folder, a: save_torso(folder, *folded(a.torso)),
    "set anatomy.mesh_units": lambda folder, a: save_torso(folder, a.torso.points / 1000, a.torso.triangles),
    "lies outside the torso": lambda folder, a: save_heart(folder, a, shift=(0, 0, 600)),
    "pokes out of the torso": lambda folder, a: save_heart(folder, a, shift=(0, -70, 0)),
    "use the other frame": lambda folder, _: edit(folder / "case.toml", "LPS", "RAS"),
    "add the key `mesh_frame`": lambda folder, _: edit(folder / "case.toml", 'mesh_frame = "LPS"', ""),
    "correct anatomy.labels.ra_blood": lambda folder, _: edit(folder / "case.toml", "[80]", "[81]"),
    "label 10 is listed for two parts": lambda folder, _: edit(folder / "case.toml", "[80]", "[10]"),
    "lacks V3": lambda folder, _: edit(folder / "electrodes.csv", "V3", "X3"),
    "mm from the torso": lambda folder, a: save_electrodes(folder, a.electrodes * 1.5),
    "not a NIfTI label map": lambda folder, _: shutil.copy(folder / "case.toml", folder / "heart.nii.gz"),
    "export it again as STL": lambda folder, _: shutil.copy(folder / "case.toml", folder / "torso.stl"),
}


@pytest.mark.parametrize("message", SPOILS)
def test_bad_anatomy_is_refused_with_its_cause_and_no_store(folder, anatomy, message):
    SPOILS[message](folder, anatomy)
    run = CliRunner().invoke(main, ["ecg", str(folder / "case.toml"), "-o", str(folder / "out/result.zarr")])
    assert run.exit_code == 2
    assert message in run.stderr
    assert len(run.stderr.splitlines()) == 1
    assert not (folder / "out").exists()
