"""A whole-heart ECG simulator, for research and teaching. It is not for diagnosis."""

from paceline.ecg.case import Case, load_case
from paceline.ecg.dataset import anatomy_of
from paceline.ecg.electrograms import electrogram_at
from paceline.ecg.pipeline import simulate

__all__ = ["Case", "anatomy_of", "electrogram_at", "load_case", "simulate"]
