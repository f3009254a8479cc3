"""The state-aware rule. This holds its arguments; ``exploration/scout/`` does the work."""

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.rules.ou import OURule


class ScoutRule(OURule):
    """``"scout"``: outings to the least tried action within reach, and ``"ou"`` between them.

    Outings get up to the share min(``max_share``, ε·(1 + ``eagerness``·d)) of all steps, where d is the recent share of
    their steps that tried something new. Where they find nothing that the greedy policy does not, both give way to
    single random steps at ε/2. :doc:`/scout` has the rule.

    :param theta: As in ``"ou"``. The same preferences' law breaks the scout's ties.
    :param gate_theta: As in ``"ou"``.
    :param max_share: The largest share of steps for outings.
    :param eagerness: How much discoveries raise their share above ε.
    :param trust_shaping: Give way sooner to a reward of many values, as a shaped one has.
    :param density: Where observations do not repeat, n steps are sorted into about ``density``·√n cells.
    :param ignore_noise: Leave out of the cells any number that is drawn afresh at each step.
    :param mind_loops: For deep agents: where observations hide state, keep training episodes from going in circles.
    """

    def __init__(
        self,
        theta: float = 0.03,
        gate_theta: float = 0.003,
        max_share: float = 0.8,
        eagerness: float = 40.0,
        trust_shaping: bool = True,
        density: float = 3.0,
        ignore_noise: bool = True,
        mind_loops: bool = True,
    ) -> None:
        super().__init__(theta, gate_theta)
        self.max_share = checks.number("max_share", max_share, 0, 1)
        self.eagerness = checks.number("eagerness", eagerness, 0)
        self.trust_shaping = checks.flag("trust_shaping", trust_shaping)
        self.density = checks.number("density", density, 0, strict=True)
        self.ignore_noise = checks.flag("ignore_noise", ignore_noise)
        self.mind_loops = checks.flag("mind_loops", mind_loops)
