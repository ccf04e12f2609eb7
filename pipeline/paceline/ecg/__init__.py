"""A whole-heart ECG simulator, for research and teaching. It is not for diagnosis."""

from paceline.ecg.case import Case, load_case
from paceline.ecg.pipeline import simulate

__all__ = ["Case", "load_case", "simulate"]
