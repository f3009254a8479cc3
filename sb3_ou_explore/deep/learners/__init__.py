"""Each agent's update on torch, from batch to loss. ``compiled/`` does the same faster, with the same ``targets``."""
