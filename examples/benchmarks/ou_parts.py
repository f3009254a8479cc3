"""What each part gives to the ``ou`` rule on the study ``tabular-actions``, on seeds that are kept for tuning."""

import sys

import tyro
from many_actions import report

from sb3_ou_explore.exploration import OURule
from sb3_ou_explore.studies.plan import spec


class NoStuckPush(OURule):
    def __init__(self) -> None:
        super().__init__()
        self.stuck_push = 0.0


class NoLead(OURule):
    def __init__(self) -> None:
        super().__init__()
        self.lead = 0.0


class NoWhiteEpisodes(OURule):
    def __init__(self) -> None:
        super().__init__()
        self.few_actions = sys.maxsize


class FixedChance(OURule):
    def __init__(self) -> None:
        super().__init__()
        self.credit = 0.0


RULES = {
    "ou": "ou",
    "no stuck push": NoStuckPush,
    "no lead": NoLead,
    "no white episodes": NoWhiteEpisodes,
    "a fixed chance": FixedChance,
}


def main(seeds: int = 6, out: str = "results", jobs: int | None = None) -> None:
    """Run the tasks with the whole rule, and with each part left out."""
    arms = {name: {"settings": {"exploration": rule}} for name, rule in RULES.items()}
    report(spec.read("tabular-actions") | {"name": "ou-parts", "first_seed": 1000, "arms": arms}, seeds, out, jobs)


if __name__ == "__main__":
    tyro.cli(main)
