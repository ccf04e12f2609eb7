"""Everything that a case's anatomy decides, kept in the cache."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paceline.ecg.anatomy.builtin import builtin_anatomy
from paceline.ecg.anatomy.files import read_anatomy
from paceline.ecg.anatomy.heart import Heart, build_heart
from paceline.ecg.anatomy.surfaces import Surfaces, build_surfaces
from paceline.ecg.anatomy.volume import ELECTRODES, Anatomy
from paceline.ecg.case import Case
from paceline.ecg.potentials.conductor import build_conductor
from paceline.ecg.potentials.transfer import Transfer, build_transfer
from paceline.runtime.cache import cached, digest_of, fingerprint


@dataclass(frozen=True)
class Subject:
    heart: Heart
    surfaces: Surfaces
    transfer: Transfer


def anatomy_content(case: Case) -> object:
    """What identifies the case's anatomy, wherever its files lie."""
    if (files := case.anatomy) is None:
        return None
    paths = (files.heart, files.torso, files.electrodes)
    return [digest_of(Path(path)) for path in paths], files.mesh_frame, files.labels


def build_subject(case: Case) -> Subject:
    @functools.cache
    def anatomy() -> Anatomy:
        return read_anatomy(case.anatomy) if case.anatomy else builtin_anatomy()

    def all_nodes() -> Transfer:
        conductor = build_conductor(surfaces, case.conductivity)
        cells_s_m = np.where(
            heart.ventricular, case.conductivity.ventricular_cells_s_m, case.conductivity.atrial_cells_s_m
        )
        return build_transfer(heart, heart.ventricular, conductor, cells_s_m)

    def transfer() -> Transfer:
        return cached(Transfer, key, all_nodes)

    content = anatomy_content(case)
    key = fingerprint(content, case.nodes, case.spacing_mm, case.conductivity)
    surfaces = cached(
        Surfaces, fingerprint(content, case.nodes), lambda: build_surfaces(anatomy(), case.nodes)
    )
    heart = cached(
        Heart, fingerprint(content, case.spacing_mm), lambda: build_heart(anatomy().heart, case.spacing_mm)
    )
    if case.outputs == "leads":
        return Subject(
            heart,
            surfaces,
            cached(Transfer, key + "-leads", lambda: transfer().at_first_nodes(len(ELECTRODES))),
        )
    return Subject(heart, surfaces, transfer())
