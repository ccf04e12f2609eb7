"""A sweep of single beats over eight conduction and tissue keys."""

from paceline.ecg import Uniform, load_case, sweep

VARY = {
    "av_node.delay_ms": Uniform(50, 120),
    "bundles.left_anterior.delay_ms": Uniform(35, 60),
    "atria.speed_m_s": Uniform(0.7, 1.2),
    "ventricles.fibre_speed_m_s": Uniform(0.5, 0.75),
    "ventricles.cross_speed_m_s": Uniform(0.17, 0.3),
    "ventricles.purkinje_speed_m_s": Uniform(0.8, 1.4),
    "ventricles.apd_ms": Uniform(330, 420),
    "ventricles.endocardial_fibre_deg": Uniform(40, 80),
}


def sweep_beats(runs, store):
    beat = load_case("sinus", duration_ms=750)
    return sweep(beat, VARY, samples=runs, store=store, overwrite=True, progress=False)
