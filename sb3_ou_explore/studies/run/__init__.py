"""Doing a study's runs, and keeping them in the results folder."""
