"""Noticing that the code which a fast route stands in for is no longer the code that would run."""

from sb3_ou_explore.mirrors.mirror import Mirror

__all__ = ["Mirror"]
