"""The policies, by name."""

from collections.abc import Callable, Mapping

from paceline.scheduling.policy import Policy
from paceline.scheduling.proportional import Proportional

POLICIES: dict[str, Callable[[Mapping[str, float] | None], Policy]] = {"proportional": Proportional}
DEFAULT_POLICY = "proportional"
