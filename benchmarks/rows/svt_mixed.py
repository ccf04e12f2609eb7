"""The potentials of `svt` on a machine's GPU and CPUs together, against each kind alone."""

from comparison import Agreement, Result, require_gpu, timed
from contenders.our_ecg import potentials, rms_error
from paceline.ecg import load_case
from paceline.ecg.excitation.conduction import excite
from paceline.ecg.subject import build_subject
from paceline.runtime.cluster import open_cluster

DEVICES = {"auto": "both", "gpu": "GPU alone", "cpu": "CPUs alone"}


def measure(quick):
    require_gpu()
    case = load_case("svt", **{"spacing_mm": 3, "duration_ms": 300} if quick else {})
    subject = build_subject(case)
    activations = excite(subject.heart, case)

    def on(device, case):
        with open_cluster(None, device) as cluster:
            return timed(DEVICES[device], lambda: potentials(cluster, case, subject.transfer, activations))

    for per_task in ("auto", 1):
        (mixed, found), *alone = (
            on(device, load_case(case, windows_per_task=per_task)) for device in DEVICES
        )
        yield Result(
            f"`svt` potentials, GPU and CPUs, `windows_per_task` {per_task}",
            mixed,
            [timing for timing, _ in alone],
            1 / 1.05,
            Agreement("relative RMS", max(rms_error(found, answer) for _, answer in alone), 1e-4),
        )
