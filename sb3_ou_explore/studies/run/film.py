"""A short animation of a kept model."""

import inspect
import io
import os
import warnings
from contextlib import closing
from unittest.mock import patch

import gymnasium as gym
import numpy as np
from PIL import Image

from sb3_ou_explore.studies.agents.envs import make_task
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.run import kept
from sb3_ou_explore.studies.score.isolation import isolated
from sb3_ou_explore.studies.score.playing import Player, greedy_steps

MAX_STEPS, MAX_FRAMES, MAX_PIXELS = 1000, 80, 360
#: Milliseconds: the longest and the shortest that a frame shows, the whole episode at most, and the last frame.
SLOWEST, FASTEST, WHOLE, LAST = 250, 20, 8000, 1000
#: pygame would look for a screen and a loudspeaker, and complain on a server.
_NO_SCREEN = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}


def shoot(setup: Setup, files: dict[str, bytes]) -> bytes:
    """One greedy episode of the model in ``files`` as a GIF, or nothing if the env does not draw."""
    with closing(make_task(setup)) as env:
        if "rgb_array" not in env.unwrapped.metadata.get("render_modes", ()):
            return b""
        fps = env.unwrapped.metadata.get("render_fps") or 30
    maker = getattr(setup.env, "func", setup.env)
    takes_mode = maker is gym.make or "render_mode" in inspect.signature(setup.env).parameters  # type: ignore[arg-type]
    with isolated(0), patch.dict(os.environ, _NO_SCREEN), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        agent, statistics = kept.opened(setup, files)
        player = Player(setup, **({"render_mode": "rgb_array"} if takes_mode else {}))
        with closing(player.env):
            player.env.unwrapped.render_mode = "rgb_array"
            player.start(0, statistics)
            frames, stride = [_frame(player)], 1
            for _ in greedy_steps(agent, setup, [player], MAX_STEPS):
                if player.steps % stride == 0 or player.over:
                    frames.append(_frame(player))
                if len(frames) > MAX_FRAMES and not player.over:
                    frames, stride = frames[::2], 2 * stride
    duration = max(FASTEST, min(SLOWEST, 1000 * stride / fps, WHOLE / len(frames)))
    gif, durations = io.BytesIO(), [duration] * (len(frames) - 1) + [LAST]
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return gif.getvalue()


def _frame(player: Player) -> Image.Image:
    image = Image.fromarray(np.asarray(player.env.unwrapped.render(), np.uint8)).convert("RGB")
    image.thumbnail((MAX_PIXELS, MAX_PIXELS), Image.Resampling.BOX)
    return image.quantize(64, Image.Quantize.FASTOCTREE)
