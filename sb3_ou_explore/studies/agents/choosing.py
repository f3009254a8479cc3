"""Which adapter serves a setup."""

from sb3_ou_explore.studies.agents.adapter import Adapter
from sb3_ou_explore.studies.agents.tabular import Tabular
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.tabular.agent import TabularAgent


def adapter_of(setup: Setup) -> Adapter:
    """The adapter for a resolved setup."""
    if isinstance(setup.agent, type) and issubclass(setup.agent, TabularAgent):
        return Tabular(setup)
    from sb3_ou_explore.studies.agents.sb3 import SB3  # Only now, since it imports torch.

    return SB3(setup)
