# rl-zoo3's settings for ScoutDQN, which needs no tuning for an env. The policy follows from the observations,
# and whatever is not named here is the class's own default.
default:
  n_timesteps: !!float 1e5

atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  n_timesteps: !!float 1e6
  # One update for four steps, as for the zoo's DQN.
  train_freq: 4
  gradient_steps: 1
