"""Reward noise and discretisation."""
