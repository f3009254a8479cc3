"""What the stuck push and the blur give to the ``ou`` rule, on seeds that are kept for tuning."""

import sys

import tyro

from sb3_ou_explore import run_study
from sb3_ou_explore.exploration import OURule
from sb3_ou_explore.studies.plan import spec


class NoStuckPush(OURule):
    def __init__(self) -> None:
        super().__init__()
        self.stuck_push = 0.0


class NoBlur(OURule):
    def __init__(self) -> None:
        super().__init__()
        self.sharp_actions = sys.maxsize


RULES = {"ou": "ou", "no stuck push": NoStuckPush, "no blur": NoBlur, "white": "white"}


def main(
    studies: tuple[str, ...] = ("tabular-unseen", "deep-minigrid"),
    seeds: int = 10,
    out: str = "results",
    jobs: int | None = None,
) -> None:
    """Run the tasks of each of ``studies`` with the whole rule, with each part left out, and with ε-greedy."""
    arms = {name: {"settings": {"exploration": rule}} for name, rule in RULES.items()}
    for name in studies:
        study = spec.read(name) | {"name": f"ou-parts-{name}", "first_seed": 1000, "arms": arms}
        run_study(study, seeds=seeds, out=out, jobs=jobs)


if __name__ == "__main__":
    tyro.cli(main)
