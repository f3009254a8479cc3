"""The ``sb3-ou-zoo`` command: rl-zoo3's train, enjoy and search, with ``oudqn``, ``ouqrdqn`` and ``scoutdqn`` added.

The zoo checks ``--algo`` before it imports ``--gym-packages``, so a plug-in module could not add an algorithm.
"""

import inspect
import json
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch
from zipfile import ZipFile

import gymnasium as gym

import sb3_ou_explore
from sb3_ou_explore.studies import zoo_settings

_CLASSES = {"oudqn": "OUDQN", "ouqrdqn": "OUQRDQN", "scoutdqn": "ScoutDQN"}
_PARENTS = {"oudqn": "dqn", "ouqrdqn": "qrdqn"}
#: The rules that a search tries, and the range of ``ou``'s θ, which is from long holds to almost none.
SEARCHED_RULES, THETAS = ["ou", "scout", "ez", "white"], (0.003, 1.0)


def register(*, for_enjoy: bool = False) -> None:
    """Add our algorithms to the zoo's tables, with settings and search spaces."""
    import rl_zoo3
    from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER

    for name, class_name in _CLASSES.items():
        rl_zoo3.ALGOS[name] = getattr(sb3_ou_explore, class_name)
    for name, parent in _PARENTS.items():
        HYPERPARAMS_SAMPLER[name] = partial(_sample_with_rule, HYPERPARAMS_SAMPLER[parent])
        HYPERPARAMS_CONVERTER[name] = partial(_convert_with_rule, HYPERPARAMS_CONVERTER[parent])  # type: ignore[assignment]
    HYPERPARAMS_SAMPLER["scoutdqn"], HYPERPARAMS_CONVERTER["scoutdqn"] = _sample_scout, dict  # type: ignore[assignment]
    vars(import_module("rl_zoo3.train"))["ExperimentManager"] = _manager()
    if for_enjoy:
        _prepare_enjoy(rl_zoo3)


def _manager() -> type:
    from rl_zoo3 import exp_manager

    from sb3_ou_explore.studies.agents.fitting import policy_for

    class Manager(exp_manager.ExperimentManager):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            if self.algo in _CLASSES and not kwargs.get("config"):
                own = Path(__file__).with_name(f"{self.algo}.yml")
                self.config = str(Path(self.config).with_stem(_PARENTS[self.algo]) if self.algo in _PARENTS else own)
            evaluate = partial(_evaluate, self.env_name.gym_id)
            vars(import_module("stable_baselines3.common.callbacks"))["evaluate_policy"] = evaluate

        def read_hyperparameters(self) -> Any:
            hyperparams, saved = super().read_hyperparameters()
            if self.algo in _CLASSES:  # As one of the saved wrappers, it reaches enjoy too.
                hyperparams["env_wrapper"] = saved["env_wrapper"] = _with_fitting(
                    hyperparams, self.algo, self.trained_agent
                )
            return hyperparams, saved

        def _preprocess_hyperparams(self, hyperparams: dict[str, Any]) -> Any:
            if isinstance(text := hyperparams.get("exploration_kwargs"), str):
                hyperparams["exploration_kwargs"] = eval(text, vars(exp_manager))  # As the zoo reads policy_kwargs.
            if self.algo in _CLASSES:
                hyperparams.setdefault("policy", "")
            return super()._preprocess_hyperparams(hyperparams)

        def _preprocess_action_noise(self, hyperparams: dict[str, Any], saved: dict[str, Any], env: Any) -> Any:  # type: ignore[override]
            # This is the zoo's first step that knows the env. Its default of MlpPolicy cannot take a Dict.
            unfit = ("", "MlpPolicy") if isinstance(env.observation_space, gym.spaces.Dict) else ("",)
            if self.algo in _CLASSES and hyperparams["policy"] in unfit:
                hyperparams["policy"] = policy_for(env.observation_space, for_scout=self.algo == "scoutdqn")
            return super()._preprocess_action_noise(hyperparams, saved, env)

    return Manager


def _with_fitting(hyperparams: dict[str, Any], algo: str, trained_agent: str) -> list[Any]:
    """The zoo's ``env_wrapper``, with :func:`fitted` on the outside."""
    given, masks = hyperparams.get("env_wrapper") or [], hyperparams.get("use_masking")
    if masks is None and trained_agent:
        with ZipFile(trained_agent) as file:
            masks = json.loads(file.read("data")).get("use_masking")
    own_network = hyperparams.get("policy", "") not in ("", "MlpPolicy", "MultiInputPolicy")
    own_network |= "features_extractor" in str(hyperparams.get("policy_kwargs")) or "vec_env_wrapper" in hyperparams
    options = {"masks": bool(masks), "flatten": not own_network, "for_scout": algo == "scoutdqn"}
    fitting = {f"{__name__}.fitted": options}
    return [*(given if isinstance(given, list) else [given]), fitting]


def fitted(env: gym.Env, masks: bool, flatten: bool, for_scout: bool = False) -> gym.Env:
    """``env`` as a study would give it to an SB3 agent. The zoo's saved configurations name this function.

    :param masks: Offer any ``info["action_mask"]`` as ``action_masks()``, where evaluation looks for it.
    :param flatten: False for a user's own network, which may want a small image as it is.
    :param for_scout: Leave boards and small pictures to ScoutDQN's convolutions.
    """
    from sb3_ou_explore.exploration.masks import has_mask_method
    from sb3_ou_explore.studies.agents import envs, fitting

    env = fitting.flattened(envs.numeric(env), for_scout=for_scout) if flatten else envs.numeric(env)
    return fitting.MasksFromInfo(env, required=True) if masks and not has_mask_method(env) else env


def _sample_with_rule(sample: Callable[..., dict[str, Any]], trial: Any, *args: Any) -> dict[str, Any]:
    rule = {"exploration": trial.suggest_categorical("exploration", SEARCHED_RULES)}
    if rule["exploration"] == "ou":
        rule["theta"] = trial.suggest_float("theta", *THETAS, log=True)
    return _convert_with_rule(dict, sample(trial, *args) | rule)


def _convert_with_rule(convert: Callable[..., dict[str, Any]], sampled: dict[str, Any]) -> dict[str, Any]:
    settings = convert(sampled)
    if "exploration" in settings:
        settings["exploration_kwargs"] = {"theta": settings.pop("theta")} if "theta" in settings else None
    return settings


def _sample_scout(trial: Any, *_: Any) -> dict[str, Any]:
    return {
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 3e-3, log=True),
        "gamma": trial.suggest_categorical("gamma", [0.9, 0.97, 0.99, 0.997]),
        "batch_size": trial.suggest_categorical("batch_size", [32, 64, 128, 256]),
    }


def _playing_epsilon(model: Any, env_id: str) -> float | None:
    """The zoo plays Atari and MiniGrid ε-greedily. ScoutDQN's own ε is for training, so it takes that of DQN."""
    from stable_baselines3 import DQN

    if not isinstance(model, sb3_ou_explore.ScoutDQN):
        return getattr(model, "exploration_rate", None)
    default = inspect.signature(DQN).parameters["exploration_final_eps"].default
    return (zoo_settings.entry(DQN, gym.spec(env_id)) or {}).get("exploration_final_eps", default)


def _evaluate(env_id: str, model: Any, *args: Any, **kwargs: Any) -> Any:
    """The zoo's callbacks know nothing of masks."""
    package = "sb3_contrib.common.maskable" if getattr(model, "use_masking", False) else "stable_baselines3.common"
    with patch.object(model, "exploration_rate", _playing_epsilon(model, env_id), create=True):
        return import_module(f"{package}.evaluation").evaluate_policy(model, *args, **kwargs)


def _prepare_enjoy(zoo: Any) -> None:
    from sb3_contrib.common.maskable.utils import get_action_masks

    latest = SimpleNamespace(env_id=None, env=None)

    def create_test_env(env_id: str, **kwargs: Any) -> Any:
        latest.env_id, latest.env = env_id, zoo.create_test_env(env_id, **kwargs)
        return latest.env

    def load(algorithm: Any, *args: Any, **kwargs: Any) -> Any:
        # The zoo spares the replay buffer's memory only for the algorithms that it lists by name.
        model = algorithm.load(*args, **kwargs | {"buffer_size": 1, "optimize_memory_usage": False})
        model.exploration_rate = _playing_epsilon(model, latest.env_id)
        if model.use_masking:
            predict = model.predict
            model.predict = lambda *args, **kwargs: predict(*args, **kwargs, action_masks=get_action_masks(latest.env))
        return model

    vars(import_module("rl_zoo3.enjoy"))["create_test_env"] = create_test_env
    for name in _CLASSES:
        zoo.ALGOS[name] = SimpleNamespace(load=partial(load, zoo.ALGOS[name]))


def main() -> int:
    """Run ``sb3-ou-zoo train ...`` or ``sb3-ou-zoo enjoy ...`` with the zoo's own options."""
    if sys.argv[1:2] not in (["train"], ["enjoy"]):
        usage = f"usage: sb3-ou-zoo {{train,enjoy}} --algo {{{','.join(_CLASSES)},...}} [the zoo's options]"
        print(usage, file=sys.stderr)
        return 0 if sys.argv[1:2] in (["-h"], ["--help"]) else 2
    script = sys.argv.pop(1)
    try:
        register(for_enjoy=script == "enjoy")
        run = getattr(import_module(f"rl_zoo3.{script}"), script)
    except ModuleNotFoundError as error:
        print(f'error: {error.name} is missing; install the zoo extra with: pip install ".[zoo]"', file=sys.stderr)
        return 2
    run()
    return 0
