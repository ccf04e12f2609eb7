"""The conduction system: sinus node, AV node, bundles and accessory pathways.

Each is a strand between two junctions that conducts after a delay, unless it is still refractory.
Re-entry is not scripted: it arises where a wave comes round to find its way recovered.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from math import exp, inf

import numpy as np

from paceline.ecg.anatomy.heart import RA, Heart
from paceline.ecg.case import Case, Direction
from paceline.ecg.excitation.muscle import Activations, Muscle, Tissue

# A junction is a cell's number, or one of these.
HIS_BUNDLE = -1
SINUS_TIMER = -2


@dataclass
class Strand:
    upper: int
    lower: int
    conducts: Direction
    delay_ms: float
    refractory_ms: float
    extra_delay_ms: float = 0.0  # just after recovery; it fades with rest
    recovery_ms: float = 1.0
    recovered_at_ms: float = -inf

    def enter(self, junction: int, time_ms: float) -> tuple[float, int] | None:
        """When and where a wave that enters at `junction` comes out, if it does."""
        direction, end = ("antegrade", self.lower) if junction == self.upper else ("retrograde", self.upper)
        if self.conducts not in (direction, "both") or time_ms < self.recovered_at_ms:
            return None
        delay = self.delay_ms + self.extra_delay_ms * exp((self.recovered_at_ms - time_ms) / self.recovery_ms)
        # A strand cannot take its own wave back at the far end.
        self.recovered_at_ms = time_ms + max(self.refractory_ms, delay + 1)
        return time_ms + delay, end


def excite(heart: Heart, case: Case) -> Activations:
    """Every activation of every cell, from rest to the end of the case."""
    sinus = heart.cell_of(case.sinus_node.site)
    strands: dict[int, list[Strand]] = defaultdict(list)
    for strand in _strands(heart, case):
        strands[strand.upper].append(strand)
        strands[strand.lower].append(strand)
    watched = [junction for junction in {sinus, *strands} if junction >= 0]
    muscle = Muscle(heart, _tissue(heart, case), case.restitution, watched, case.duration_ms)

    next_beat_ms = case.sinus_node.first_beat_ms
    arrivals = [(next_beat_ms, SINUS_TIMER), (inf, SINUS_TIMER)]
    for stimulus in case.stimuli.values():
        cell = heart.cell_of(stimulus.site)
        arrivals += [(time_ms, cell) for time_ms in stimulus.times_ms]
    heapq.heapify(arrivals)

    def reset_sinus_node(time_ms: float) -> None:
        nonlocal next_beat_ms
        next_beat_ms = time_ms + 60_000 / case.heart_rate_bpm
        heapq.heappush(arrivals, (next_beat_ms, SINUS_TIMER))

    def conduct(junction: int, time_ms: float) -> None:
        for strand in strands[junction]:
            if arrival := strand.enter(junction, time_ms):
                heapq.heappush(arrivals, arrival)

    while True:
        if fired := muscle.advance(arrivals[0][0]):
            for cell, time_ms in fired:
                conduct(cell, time_ms)
                if cell == sinus:  # any wave that invades the node resets it
                    reset_sinus_node(time_ms)
            continue
        time_ms, junction = heapq.heappop(arrivals)
        if time_ms >= case.duration_ms:
            return muscle.activations
        if junction == HIS_BUNDLE:
            conduct(junction, time_ms)
        elif junction != SINUS_TIMER:
            muscle.stimulate(junction, time_ms)
        elif time_ms == next_beat_ms:
            muscle.stimulate(sinus, time_ms)
            reset_sinus_node(time_ms)


def _strands(heart: Heart, case: Case) -> list[Strand]:
    node, bachmann = case.av_node, case.bachmann_bundle
    entry = heart.cell_nearest(heart.av_junction_mm, among=heart.wall == RA)
    strands = [
        Strand(
            entry,
            HIS_BUNDLE,
            node.conducts,
            node.delay_ms,
            node.refractory_ms,
            node.extra_delay_ms,
            node.recovery_ms,
        ),
        Strand(
            heart.cell_of(bachmann.start),
            heart.cell_of(bachmann.end),
            bachmann.conducts,
            bachmann.delay_ms,
            case.atria.apd_ms / 2,
        ),
    ]
    for from_his, paths in [(True, case.bundles), (False, case.pathways)]:
        for path in paths.values():
            lower = heart.cell_of(path.site)
            upper = HIS_BUNDLE if from_his else heart.cell_nearest(heart.positions[lower], ~heart.ventricular)
            strands.append(Strand(upper, lower, path.conducts, path.delay_ms, path.refractory_ms))
    return strands


def _tissue(heart: Heart, case: Case) -> Tissue:
    atria, ventricles = case.atria, case.ventricles
    purkinje = heart.ventricular & (heart.endocardium_mm < ventricles.purkinje_layer_mm)

    def speed(in_wall_m_s: float) -> np.ndarray:
        return np.select(
            [purkinje, heart.ventricular], [ventricles.purkinje_speed_m_s, in_wall_m_s], atria.speed_m_s
        )

    # By distance, not by relative depth: deep cells fire late, and T is upright only if they recover first.
    change = (
        ventricles.apd_change_per_mm * heart.endocardium_mm
        + ventricles.apical_apd_change * np.clip(1 - heart.height, 0, 1)
        + ventricles.rv_apd_change * heart.rightness
    )
    apd_ms = ventricles.apd_ms * np.clip(1 + change, 0.5, 1.5)
    return Tissue(
        chamber=heart.ventricular,
        layer=purkinje,
        fibre=heart.fibres(ventricles.endocardial_fibre_deg, ventricles.epicardial_fibre_deg),
        fibre_speed_m_s=speed(ventricles.fibre_speed_m_s),
        cross_speed_m_s=speed(ventricles.cross_speed_m_s),
        apd_ms=np.where(heart.ventricular, apd_ms, atria.apd_ms),
    )
