"""What a flow run is asked to do, in any consistent units."""

import os
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from paceline.runtime import cases
from paceline.runtime.cases import Description, Name, Section

Positive = Annotated[float, Meta(gt=0, le=1e30)]
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Kind = Literal["wall", "slip", "periodic", "inflow", "outflow"]
# A number, a formula in x and y, a function of the arrays x and y, or an array by y and x.
Field = Any

SIDES = ("left", "right", "bottom", "top")


class Gas(Section, frozen=True):
    viscosity: Annotated[float, Meta(ge=0, le=1e30)]  # dynamic
    gamma: Annotated[float, Meta(gt=1, le=10)] = 1.4
    gas_constant: Positive = 1.0
    prandtl: Positive = 0.72


class Initial(Section, frozen=True):
    density: Field
    pressure: Field
    u: Field = 0.0
    v: Field = 0.0


class Boundary(Section, frozen=True, omit_defaults=True):
    kind: Kind
    velocity: Finite | None = None  # of a wall, along itself
    temperature: Positive | None = None  # of a wall
    density: Positive | None = None  # the rest: of an inflow
    pressure: Positive | None = None
    u: Finite | None = None
    v: Finite | None = None

    def __post_init__(self) -> None:
        given = {key for key, value in msgspec.structs.asdict(self).items() if value is not None}
        allowed = {"wall": {"velocity", "temperature"}, "inflow": {"density", "pressure", "u", "v"}}
        if extra := given - allowed.get(self.kind, set()) - {"kind"}:
            raise ValueError(f"a boundary of kind {self.kind} takes no {min(extra)}; remove it")
        if self.kind == "inflow" and not {"density", "pressure"} <= given:
            raise ValueError(
                'an inflow needs its state, as in { kind = "inflow", density = 1, pressure = 1, u = 2 }'
            )


class Boundaries(Section, frozen=True):
    left: Boundary | Kind = "wall"
    right: Boundary | Kind = "wall"
    bottom: Boundary | Kind = "wall"
    top: Boundary | Kind = "wall"

    def __post_init__(self) -> None:
        periodic = [side.kind == "periodic" for side in self.sides]
        for first in (0, 2):
            if periodic[first] != periodic[first + 1]:
                raise ValueError(
                    f"only one of {SIDES[first]} and {SIDES[first + 1]} is periodic; make both so, or neither"
                )

    @property
    def sides(self) -> list[Boundary]:
        """In the order of SIDES."""
        return [
            Boundary(side) if isinstance(side, str) else side
            for side in (self.left, self.right, self.bottom, self.top)
        ]


class Case(Section, frozen=True, kw_only=True):
    name: Name
    description: Description = ""
    scheme: Literal["finite-volume", "central"] = "finite-volume"
    precision: Literal["float64", "float32"] = "float64"
    size: tuple[Positive, Positive]
    cells: tuple[Count, Count]
    end_time: Positive
    frames: Annotated[int, Meta(ge=2, le=1_000_000)] = 11
    tiles: tuple[Count, Count] | None = None
    max_time_step: Positive | None = None
    gas: Gas
    initial: Initial
    boundaries: Boundaries = Boundaries()

    def __post_init__(self) -> None:
        if self.scheme != "central":
            return
        remedy = 'use scheme = "finite-volume"'
        if self.gas.viscosity == 0:
            raise ValueError(f"the central scheme is unstable without viscosity; {remedy}")
        if min(self.cells) < 4:
            raise ValueError(f"the central scheme needs 4 cells or more each way; add cells, or {remedy}")
        if any(side.kind in ("inflow", "outflow") for side in self.boundaries.sides):
            raise ValueError(f"the central scheme has no inflow or outflow; {remedy}")


CaseSource = Case | str | os.PathLike[str]


def load_case(source: CaseSource = "pulse", /, **changes: Any) -> Case:
    """A built-in case by name, a TOML file or another case, checked, with some keys changed.

    Change a key inside a table with a dict, as in `gas={"viscosity": 0.01}`, or with a dotted name.
    """
    return cases.load(Case, "flow", None, source, changes)
