"""Everything that a case's anatomy decides, kept in the cache."""

from dataclasses import dataclass

import numpy as np

from paceline.ecg.anatomy.heart import Heart
from paceline.ecg.anatomy.motion import Motion
from paceline.ecg.anatomy.surfaces import LV_ENDOCARDIUM, OF_HEART, Surfaces
from paceline.ecg.anatomy.volume import ELECTRODES
from paceline.ecg.body import Body
from paceline.ecg.body import anatomy_content as anatomy_content
from paceline.ecg.case import Case, load_case
from paceline.ecg.potentials.conductor import build_conductor, conductivity_steps
from paceline.ecg.potentials.lead_fields import Sources, build_lead_fields, build_sources
from paceline.ecg.potentials.transfer import Transfer, build_transfer
from paceline.ecg.subject_keys import SubjectKeys
from paceline.runtime.arrays import Array
from paceline.runtime.cache import cached, fingerprint


@dataclass(frozen=True)
class Subject:
    heart: Heart  # where its anatomy has it, so that its placement cannot change its excitation
    motion: Motion  # from there to its place among the surfaces
    surfaces: Surfaces
    transfer: Transfer


def build_subject(case: Case) -> Subject:
    body = Body(case)
    build = _lead_fields if case.outputs == "leads" else _all_nodes
    # Lead fields are quick to derive anew, and a sweep would fill the cache with thousands of them.
    if case.outputs == "leads" and (body.is_moved or case.conductivity != load_case().conductivity):
        transfer = build(body)
    else:
        keys = [getattr(case, name) for name in SubjectKeys.__struct_fields__ if name != "anatomy"]
        transfer = cached(Transfer, fingerprint(body.content, keys, case.outputs), lambda: build(body))
    return Subject(body.heart, body.motion, body.surfaces, transfer)


def _all_nodes(body: Body) -> Transfer:
    conductor = build_conductor(body.around_heart(body.surfaces), body.keys.conductivity)
    return build_transfer(body.heart, body.heart.ventricular, conductor, _cells_s_m(body))


def _lead_fields(body: Body) -> Transfer:
    heart, keys = body.heart, body.keys
    # A surface with the same conductivity on both sides shapes no potential.
    steps = [int(kind) for kind in np.flatnonzero(np.not_equal(*conductivity_steps(keys.conductivity)))]
    own = [kind for kind in OF_HEART if kind in steps] or [LV_ENDOCARDIUM]
    sources = cached(
        Sources,
        fingerprint(body.content, keys.nodes, keys.spacing_mm, own),
        lambda: build_sources(heart, heart.ventricular, body.unmoved_surfaces.only(*own)),
    )
    surfaces = body.around_heart(body.surfaces.only(*steps, *own))
    conductor = build_conductor(surfaces, keys.conductivity, nodes=len(ELECTRODES))
    return build_lead_fields(sources, heart, heart.ventricular, conductor, _cells_s_m(body))


def _cells_s_m(body: Body) -> Array:
    sigma = body.keys.conductivity
    return np.where(body.heart.ventricular, sigma.ventricular_cells_s_m, sigma.atrial_cells_s_m)
