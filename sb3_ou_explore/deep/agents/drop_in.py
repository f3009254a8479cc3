"""The drop-in classes."""

from sb3_contrib import QRDQN
from stable_baselines3 import DQN

from sb3_ou_explore.deep.agents.agent import Agent
from sb3_ou_explore.deep.compiled.engines import DQNEngine, QRDQNEngine
from sb3_ou_explore.deep.learners.dqn import DQNLearner, QRDQNLearner


class OUDQN(Agent, DQN):  # type: ignore[misc]
    """SB3's ``DQN`` with temporally correlated exploration. It takes every ``DQN`` argument, and these:

    :param exploration: ``"ou"``, ``"han"``, ``"white"``, ``"ez"``, ``"scout"`` or a subclass of
        :class:`~sb3_ou_explore.Rule`.
    :param exploration_kwargs: The rule's arguments.
    :param reward_noise: The standard deviation of Gaussian noise on the rewards stored for learning.
    :param compiled: Use the compiled update where it computes what SB3 would. May be changed at any time.
    :param use_masking: Keep to the actions that ``action_masks()`` or ``info["action_mask"]`` allow.
    """

    _learner_class, _engine_class, _log_name = DQNLearner, DQNEngine, "DQN"


class OUQRDQN(Agent, QRDQN):  # type: ignore[misc]
    """sb3-contrib's ``QRDQN``, with the same five extra arguments as :class:`OUDQN`."""

    _learner_class, _engine_class, _log_name = QRDQNLearner, QRDQNEngine, "QRDQN"
