"""The functions of SB3 and torch that we run our own code in place of, for as long as they are the ones we know."""

from pathlib import Path
from typing import Any

import sb3_contrib
import stable_baselines3
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer

from sb3_ou_explore.mirrors import Mirror

_SB3, _CONTRIB = "stable_baselines3", "sb3_contrib.qrdqn"

DQN_TRAIN = Mirror(f"{_SB3}.dqn.dqn:DQN", "train")
DQN_PREDICT = Mirror(f"{_SB3}.dqn.dqn:DQN", "predict")
QRDQN_TRAIN = Mirror(f"{_CONTRIB}.qrdqn:QRDQN", "train")
QRDQN_PREDICT = Mirror(f"{_CONTRIB}.qrdqn:QRDQN", "predict")

_POLICY, _NETWORK = ("predict", "_predict", "obs_to_tensor"), ("forward", "_predict", "extract_features")
#: What the kernels compute for every agent, but for the layers themselves.
KERNELS = (
    Mirror(f"{_SB3}.common.policies", "preprocess_obs"),
    Mirror(f"{_SB3}.common.torch_layers:FlattenExtractor", "forward"),
    Mirror(f"{_SB3}.common.torch_layers:CombinedExtractor", "forward"),
    Mirror("torch.nn:Sequential", "forward"),
    Mirror("torch.nn:Flatten", "forward"),
    Mirror("torch.optim.adam", "adam"),
    Mirror("torch.nn.utils", "clip_grad_norm_"),
)
DQN_KERNELS = (
    Mirror(f"{_SB3}.dqn.policies:DQNPolicy", *_POLICY),
    Mirror(f"{_SB3}.dqn.policies:QNetwork", *_NETWORK),
    Mirror("torch.nn.functional", "smooth_l1_loss"),
)
QRDQN_KERNELS = (
    Mirror(f"{_CONTRIB}.policies:QRDQNPolicy", *_POLICY),
    Mirror(f"{_CONTRIB}.policies:QuantileNetwork", *_NETWORK),
    Mirror(f"{_CONTRIB}.qrdqn", "quantile_huber_loss"),
)
SCOUT_KERNELS = (
    DQN_KERNELS[0],
    Mirror("sb3_ou_explore.deep.policies:ScoutNetwork", "forward"),
    Mirror("sb3_ou_explore.deep.scaling:Scaling", "forward"),
)
ADAM = Mirror("torch.optim:Adam", "step")
#: By the name of the class.
LAYERS = {
    name: Mirror(f"torch.nn:{name}", "forward")
    for name in ("Linear", "ReLU", "LeakyReLU", "Tanh", "ELU", "SiLU", "GELU", "RMSNorm")
} | {name: Mirror(f"sb3_ou_explore.deep.policies:{name}", "forward") for name in ("PlainRMSNorm", "Dueling")}

COLLECTING = Mirror(f"{_SB3}.common.off_policy_algorithm:OffPolicyAlgorithm", "collect_rollouts")
STORING = Mirror(f"{_SB3}.common.off_policy_algorithm:OffPolicyAlgorithm", "_store_transition")
STEPPING = Mirror(f"{_SB3}.common.vec_env.dummy_vec_env:DummyVecEnv", "step_wait", "_save_obs", "_obs_from_buf")
NORMALISING = Mirror(
    f"{_SB3}.common.vec_env.vec_normalize:VecNormalize", "normalize_obs", "_normalize_obs", "normalize_reward"
)

_BUFFERS = "ReplayBuffer", "NStepReplayBuffer", "DictReplayBuffer"
_SAMPLES = "sample", "_get_samples", "_normalize_obs", "_normalize_reward", "to_torch", "size"
_SAMPLING = {name: Mirror(f"{_SB3}.common.buffers:{name}", *_SAMPLES) for name in _BUFFERS}
_BASE_SAMPLING = Mirror(f"{_SB3}.common.buffers:BaseBuffer", "sample")
_ADDING = {name: Mirror(f"{_SB3}.common.buffers:{name}", "add") for name in _BUFFERS}

_LIBRARIES = [Path(file).parent for file in (stable_baselines3.__file__, sb3_contrib.__file__, __file__)]


def _stock_name(buffer: Any) -> str:
    kinds = DictReplayBuffer, NStepReplayBuffer
    return next((kind.__name__ for kind in kinds if isinstance(buffer, kind)), "ReplayBuffer")


def sampling_change(buffer: Any) -> str | None:
    """The first method with which ``buffer`` draws a batch that we do not mirror."""
    return _SAMPLING[_stock_name(buffer)].changed(buffer) or _BASE_SAMPLING.changed()


def adding_change(buffer: Any) -> str | None:
    return _ADDING[_stock_name(buffer)].changed(buffer)


def users_own(method: Any) -> bool:
    """Whether ``method`` was written neither by us nor by SB3, in whichever release."""
    code = getattr(method, "__code__", None)
    return code is None or not any(map(Path(code.co_filename).is_relative_to, _LIBRARIES))
