"""The keys of a case that decide its subject: the heart, the torso and where potentials are wanted."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from paceline.runtime.cases import FilePath, Section

Conductivity = Annotated[float, Meta(ge=0.001, le=10)]
NodeCount = Annotated[int, Meta(ge=50, le=6000)]
Shift = Annotated[float, Meta(ge=-200, le=200)]
Turn = Annotated[float, Meta(ge=-180, le=180)]
LabelList = Annotated[tuple[Annotated[int, Meta(ge=1, le=2**31)], ...], Meta(min_length=1)]


class Labels(Section, frozen=True):
    lv_wall: LabelList
    rv_wall: LabelList
    la_wall: LabelList
    ra_wall: LabelList
    lv_blood: LabelList
    rv_blood: LabelList
    la_blood: LabelList
    ra_blood: LabelList

    def __post_init__(self) -> None:
        numbers = [number for part in msgspec.structs.astuple(self) for number in set(part)]
        if twice := {number for number in numbers if numbers.count(number) > 1}:
            raise ValueError(f"label {min(twice)} is listed for two parts; keep it in one")


class AnatomyFiles(Section, frozen=True):
    heart: FilePath
    torso: FilePath
    electrodes: FilePath
    mesh_frame: Literal["LPS", "RAS"]
    labels: Labels


class Nodes(Section, frozen=True):
    torso: NodeCount
    epicardium: NodeCount
    lv_endocardium: NodeCount
    rv_endocardium: NodeCount


class Conductivities(Section, frozen=True):
    torso_s_m: Conductivity
    muscle_s_m: Conductivity
    blood_s_m: Conductivity
    ventricular_cells_s_m: Conductivity
    atrial_cells_s_m: Conductivity
    lung_s_m: Conductivity = 0.05


class Placement(Section, frozen=True):
    """How the heart is moved from where its anatomy has it. It turns about its centre, and then shifts."""

    left_mm: Shift = 0.0
    back_mm: Shift = 0.0
    up_mm: Shift = 0.0
    roll_deg: Turn = 0.0  # about the long axis: the RV goes toward the anterior wall
    frontal_deg: Turn = 0.0  # in the frontal plane: the apex goes down
    transverse_deg: Turn = 0.0  # in the transverse plane: the apex goes to the left and back


class SubjectKeys(Section, frozen=True, kw_only=True):
    spacing_mm: Annotated[float, Meta(ge=0.4, le=3)]
    anatomy: AnatomyFiles | None = None
    placement: Placement = Placement()
    nodes: Nodes
    conductivity: Conductivities
