"""Record that the installed releases are mirrored. Run it only after reading what changed in the functions it lists."""

import pkgutil
import sys
from importlib import import_module

from sb3_ou_explore.mirrors.mirror import DIGESTS, Mirror, known_digests


def unrecorded() -> set[str]:
    """A line for each declared function whose present digest is not on record."""
    for module in pkgutil.walk_packages([str(DIGESTS.parents[1])], "sb3_ou_explore."):
        if module.name.startswith(("sb3_ou_explore.deep.", "sb3_ou_explore.envs.")):
            import_module(module.name)
    lines = set()
    for mirror in Mirror.declared:
        for key, digest in mirror.digests().items():
            if digest is None:
                raise SystemExit(
                    f"{key} is missing, or is not what its source file says; mend its Mirror or reinstall."
                )
            if (key, digest) not in known_digests():
                lines.add(f"{key} {digest} {sys.modules[key.partition('.')[0]].__version__}")
    return lines


if __name__ == "__main__":
    new = unrecorded()
    lines = sorted({*DIGESTS.read_text("utf-8").splitlines(), *new})
    DIGESTS.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    print(*sorted(new), f"{len(new)} digests added.", sep="\n")
