"""The geometry of a case's subject. Each part is derived when it is first needed, or read from the cache."""

import dataclasses
from functools import cached_property
from pathlib import Path

import numpy as np

from paceline.ecg.anatomy.builtin import builtin_anatomy
from paceline.ecg.anatomy.files import read_anatomy
from paceline.ecg.anatomy.heart import Heart, build_heart
from paceline.ecg.anatomy.motion import Motion, place_heart
from paceline.ecg.anatomy.surfaces import EPICARDIUM, OF_HEART, TORSO, Surfaces, build_surfaces, check_within
from paceline.ecg.anatomy.volume import Anatomy
from paceline.ecg.subject_keys import Placement, SubjectKeys
from paceline.runtime.cache import cached, digest_of, fingerprint


def anatomy_content(keys: SubjectKeys) -> object:
    """What identifies the case's anatomy, wherever its files lie."""
    if (files := keys.anatomy) is None:
        return None
    paths = (files.heart, files.torso, files.electrodes)
    return [digest_of(Path(path)) for path in paths], files.mesh_frame, files.labels


class Body:
    def __init__(self, keys: SubjectKeys) -> None:
        self.keys, self.content = keys, anatomy_content(keys)
        self.is_moved = keys.placement != Placement()

    @cached_property
    def anatomy(self) -> Anatomy:
        return read_anatomy(self.keys.anatomy) if self.keys.anatomy else builtin_anatomy()

    @cached_property
    def heart(self) -> Heart:
        spacing_mm = self.keys.spacing_mm
        return cached(
            Heart, fingerprint(self.content, spacing_mm), lambda: build_heart(self.anatomy.heart, spacing_mm)
        )

    @cached_property
    def motion(self) -> Motion:
        return place_heart(self.heart, self.keys.placement)

    @cached_property
    def unmoved_surfaces(self) -> Surfaces:
        nodes = self.keys.nodes
        return cached(Surfaces, fingerprint(self.content, nodes), lambda: build_surfaces(self.anatomy, nodes))

    @cached_property
    def surfaces(self) -> Surfaces:
        """With the heart in its place. The torso keeps its mesh, so the leads vary smoothly with that."""
        surfaces = self.unmoved_surfaces
        if self.is_moved:
            moves = np.isin(surfaces.surface, OF_HEART)[:, None]
            points = np.where(moves, self.motion.of_points(surfaces.points), surfaces.points)
            surfaces = dataclasses.replace(surfaces, points=points)
            check_within(surfaces.only(EPICARDIUM), surfaces.only(TORSO), "move it less, under [placement]")
        return surfaces

    def around_heart(self, surfaces: Surfaces) -> Surfaces:
        """As the heart's lattice sees them: there, it is the chest that has moved."""
        return dataclasses.replace(surfaces, points=self.motion.inverse().of_points(surfaces.points))
