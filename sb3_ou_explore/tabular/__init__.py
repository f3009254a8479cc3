"""Tabular agents for discrete Gymnasium envs. They load without torch."""
