"""The Ornstein-Uhlenbeck process and the exploration rules. Nothing here knows of torch or SB3."""

from sb3_ou_explore.exploration.process import OUProcess
from sb3_ou_explore.exploration.rule import GREEDY, Rule
from sb3_ou_explore.exploration.rules import RULES, EZRule, HanRule, OURule, ScoutRule, WhiteRule, make_rule

__all__ = ["GREEDY", "RULES", "EZRule", "HanRule", "OUProcess", "OURule", "Rule", "ScoutRule", "WhiteRule", "make_rule"]
