"""Flows with solids, gravity or open sides whose answers are known. Used as those of flow_checks.py are."""

import numpy as np
from scipy.optimize import brentq

from flow_checks import GAMMA, SIDES, run

STREAM = 0.2  # of the case `cylinder`


def cylinder(size, per_diameter, end_time=400, **changes):
    """The case on a domain of this `size`, with the cylinder a third of the way along it."""
    x, y = round(size[0] / 3), size[1] / 2
    return run(
        "cylinder",
        size=size,
        cells=(size[0] * per_diameter, size[1] * per_diameter),
        end_time=end_time,
        initial={"v": f"0.1 * exp(-(x - {x + 2})**2 - (y - {y})**2)"},
        solids={"cylinder": {"shape": f"hypot(x - {x}, y - {y}) < 0.5"}},
        probes={"wake": {"x": x + 3, "y": y}},
        **changes,
    )


def shedding(result, periods=4):
    """The Strouhal number and the mean drag coefficient, over the last whole periods of the lift."""
    time, lift = result.sample_time.values, result.lift.values[:, 0]
    (rising,) = np.nonzero((lift[:-1] < 0) & (lift[1:] >= 0))
    start, stop = (np.interp(0, lift[at : at + 2], time[at : at + 2]) for at in rising[[-1 - periods, -1]])
    drag = float(result.drag.sel(sample_time=slice(start, stop)).mean())
    return periods / (stop - start) / STREAM, drag / (STREAM**2 / 2)


def heated_cavity(rayleigh, cells, end_time):
    """The result, and the Nusselt numbers of the hot wall and the cold one."""
    viscosity = (0.71 * 0.02 * 0.4 / rayleigh) ** 0.5
    result = run("heated-cavity", cells=(cells, cells), end_time=end_time, gas={"viscosity": viscosity})
    conduction = 0.4 * viscosity * GAMMA / (GAMMA - 1) / 0.71
    return result, result.wall_heat_flux[-1].sel(side=["left", "right"]).values * [1, -1] / conduction


def wedge(cells, mach=2.5, turn=15):
    """The result, the angle of the shock in degrees, and that of oblique-shock theory."""
    stream, slope = {"density": GAMMA, "pressure": 1, "u": mach}, np.tan(np.radians(turn))

    def deflection(angle):
        rise = 2 / np.tan(angle) * ((mach * np.sin(angle)) ** 2 - 1)
        return rise / (mach**2 * (GAMMA + np.cos(2 * angle)) + 2)

    exact = brentq(lambda angle: deflection(angle) - slope, np.arcsin(1 / mach), np.radians(60))
    result = run(
        "forward-step",
        size=(1.2, 1),
        cells=(cells * 6 // 5, cells),
        end_time=1,
        samples_per_frame=1,
        initial=stream,
        boundaries={"left": {"kind": "inflow", **stream}, "top": "outflow"},
        solids={"step": {"shape": f"y < {slope} * (x - 0.1)"}},
    )
    halfway = 1 + GAMMA / (GAMMA + 1) * ((mach * np.sin(exact)) ** 2 - 1)
    pressure = result.pressure[-1].sel(x=slice(0.4, 1.1))
    heights = pressure.y.where(pressure > halfway).max("y")
    return result, np.degrees(np.arctan(np.polyfit(heights.x, heights, 1)[0])), np.degrees(exact)


def _leaving(side, stream, **changes):
    """Gas at a speed of sound of 1 that streams out through one side, and in through the opposite one."""
    axis, end = divmod(SIDES.index(side), 2)
    state = {"density": 1, "pressure": 1 / GAMMA, "uv"[axis]: stream * (2 * end - 1)}
    boundaries = dict.fromkeys(SIDES, "periodic")
    boundaries[SIDES[2 * axis + 1 - end]] = {"kind": "inflow", **state}
    boundaries[side] = {"kind": "outflow", "pressure": 1 / GAMMA}
    return run("pulse", boundaries=boundaries, gas={"viscosity": 0}, **changes)


def pulse_reflection(side="right", stream=0.2):
    """The highest pressure that comes back from the outflow, over that of the plane pulse that met it."""
    axis, end = divmod(SIDES.index(side), 2)
    pulse, sign = f"1e-3 * exp(-({'xy'[axis]} - 0.5)**2 / 0.05**2)", 2 * end - 1
    result = _leaving(
        side,
        stream,
        cells=(200, 1)[:: 1 - 2 * axis],
        end_time=0.9,
        initial={
            "density": f"1 + {pulse}",
            "pressure": f"1 / 1.4 + {pulse}",
            "uv"[axis]: f"{sign} * ({stream} + {pulse})",
        },
    )
    return float(abs(result.pressure[-1] - 1 / GAMMA).max()) / 1e-3


def vortex_remains(cells=96):
    """What a vortex leaves of its swirl once it has gone, and the most sound meanwhile, as a velocity."""
    bell = "exp(0.5 - ((x - 0.6)**2 + (y - 0.5)**2) / (2 * 0.08**2))"
    result = _leaving(
        "right",
        0.2,
        cells=(cells, cells),
        end_time=4,
        frames=21,
        initial={
            "pressure": f"1 / 1.4 - 0.02**2 / 2 * {bell}**2",
            "u": f"0.2 - 0.02 * (y - 0.5) / 0.08 * {bell}",
            "v": f"0.02 * (x - 0.6) / 0.08 * {bell}",
        },
    )
    left = float(np.hypot(result.u[-1] - 0.2, result.v[-1]).max())
    return left / 0.02, float(abs(result.pressure - 1 / GAMMA).max()) / 0.02


# Density and pressure under a gravity of 1.
ATMOSPHERES = {
    "isothermal": ("exp(-3 * y)", "exp(-3 * y) / 3"),
    "isentropic": ("(1 - 0.5 * y)**2.5", "(1 - 0.5 * y)**3.5 / 1.75"),
    "uniform": (1, "2 - y"),
    "layered": ("where(y < 0.5, 2, 1)", "where(y < 0.5, 2.5 - 2 * y, 2 - y)"),
}


def atmosphere(name, **changes):
    """Gas at rest around a hill and a thin plate, for about ten crossings by sound."""
    density, pressure = ATMOSPHERES[name]
    return run(
        "pulse",
        cells=(24, 40),
        end_time=10,
        gravity=(0, -1),
        gas={"viscosity": 0},
        initial={"density": density, "pressure": pressure},
        solids={
            "hill": {"shape": "y < 0.6 * exp(-40 * (x - 0.3)**2)"},
            "plate": {"shape": "(x > 0.6) & (abs(y - 0.71) < 0.01)", "surface": "slip"},
        },
        samples_per_frame=1,
        **changes,
    )


def top_speed(result):
    return float(np.hypot(result.u, result.v).max())


def drift(series):
    return float(abs(series / series[0] - 1).max())


def poiseuille_errors(cells=16):
    """In a channel whose floor is a solid: of the velocity, the last pressure over its fall, the drag."""
    speed = "0.2 * max(y - 0.25, 0) * (1.25 - y)"
    result = run(
        "pulse",
        size=(2, 1.25),
        cells=(2 * cells, cells * 5 // 4),
        end_time=120,
        gas={"viscosity": 0.01},
        initial={"pressure": 1 / GAMMA},
        boundaries={
            "left": {"kind": "inflow", "density": 1, "u": speed},
            "right": {"kind": "outflow", "pressure": 1 / GAMMA},
        },
        solids={"floor": {"shape": "y < 0.25"}},
    )
    exact = 0.2 * (result.y - 0.25) * (1.25 - result.y)
    return (
        float(abs(result.u[-1] - exact).max()) / 0.05,
        float(abs(result.pressure[-1, :, -1] - 1 / GAMMA - 0.004 * (2 - result.x[-1])).max()) / 0.008,
        abs(float(result.drag[-1, 0]) / (0.01 * 0.2 * 2) - 1),
    )
