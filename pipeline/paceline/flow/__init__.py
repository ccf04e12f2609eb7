"""A 2-D solver for a compressible, viscous, heat-conducting ideal gas."""

from paceline.flow.case import Case, load_case
from paceline.flow.clock import BlowUpError
from paceline.flow.derived import mach_number, vorticity
from paceline.flow.exports import export
from paceline.flow.pipeline import layers, simulate

__all__ = ["BlowUpError", "Case", "export", "layers", "load_case", "mach_number", "simulate", "vorticity"]
