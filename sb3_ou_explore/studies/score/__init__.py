"""Scoring an agent, and statistics over seeds."""
