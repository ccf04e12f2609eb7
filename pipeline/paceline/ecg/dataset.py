"""The variables of an ECG result."""

import numpy as np
import xarray as xr

from paceline.ecg.anatomy.heart import WALLS
from paceline.ecg.anatomy.surfaces import SURFACES
from paceline.ecg.anatomy.volume import ELECTRODES
from paceline.ecg.case import Case
from paceline.ecg.leads import LEADS, against_wilson, twelve_leads
from paceline.ecg.potentials.windows import Windows
from paceline.ecg.subject import Subject
from paceline.ecg.tasks import Computed
from paceline.runtime.cases import as_json
from paceline.runtime.store import variable


def fixed_variables(case: Case, subject: Subject, windows: Windows) -> xr.Dataset:
    """All that is known before any window is computed."""
    heart, surfaces = subject.heart, subject.surfaces
    fired = np.where(np.isfinite(windows.activations.time_ms), np.float32(1e-3), np.float32(np.nan))
    start_s, duration_s = (values_ms * fired for values_ms in windows.activations)
    fibres = subject.motion.of_vectors(
        heart.fibres(case.ventricles.endocardial_fibre_deg, case.ventricles.epicardial_fibre_deg)
    )
    variables = {
        "time": variable("time", np.arange(case.windows) * case.window_ms / 1000, "s", "time"),
        "lead": variable("lead", LEADS, "1", "lead"),
        "axis": variable("axis", ["x", "y", "z"], "1", "axis: x to the left, y to the back, z to the head"),
        "electrode": variable("electrode", ELECTRODES, "1", "electrode"),
        "dipoles": variable("time", windows.dipoles, "1", "dipoles in the window"),
        "surface": variable("node", np.array(SURFACES)[surfaces.surface], "1", "surface of the node"),
        "node_position": variable("node axis", surfaces.points, "mm", "position of the node"),
        "triangles": variable(
            "triangle corner", surfaces.triangles, "1", "nodes, anticlockwise from outside"
        ),
        "electrode_node": variable("electrode", np.arange(len(ELECTRODES)), "1", "node of the electrode"),
        "cell_position": variable(
            "cell axis", subject.motion.of_points(heart.positions), "mm", "position of the cell"
        ),
        "cell_wall": variable("cell", heart.wall, "1", "wall of the cell"),
        "cell_depth": variable("cell", heart.depth, "1", "depth in the wall"),
        "cell_height": variable("cell", heart.height, "1", "height along the long axis"),
        "cell_angle": variable("cell", heart.angle_deg, "degree", "angle about the long axis"),
        "cell_fibre": variable("cell axis", fibres * heart.ventricular[:, None], "1", "fibre direction"),
        "activation_time": variable("beat cell", start_s, "s", "activation time"),
        "activation_duration": variable("beat cell", duration_s, "s", "action potential duration"),
    }
    variables["cell_wall"].attrs.update(flag_values=list(range(len(WALLS))), flag_meanings=" ".join(WALLS))
    return xr.Dataset(variables, attrs={"kind": "ecg", "case": as_json(case)})


def computed_variables(case: Case, results: list[Computed]) -> xr.Dataset:
    """What the tasks of a stretch of time add."""
    potentials = np.vstack([result.potentials for result in results])
    by_window = [result for result in results for _ in result.windows]
    task = [result.windows.start // case.windows_per_task for result in by_window]
    variables = {
        "ecg": variable("time lead", twelve_leads(potentials), "mV", "ECG"),
        "task": variable("time", task, "1", "task that computed the window"),
        "worker": variable("time", [result.worker for result in by_window], "1", "worker of the task"),
        "device": variable("time", [result.device for result in by_window], "1", "device of the task"),
        "task_seconds": variable("time", [result.seconds for result in by_window], "s", "time of the task"),
    }
    if case.outputs == "surfaces":
        variables["potential"] = variable(
            "time node", against_wilson(potentials), "mV", "potential against Wilson's terminal"
        )
    return xr.Dataset(variables)
