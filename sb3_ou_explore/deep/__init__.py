"""The deep agents. ``mixin`` joins SB3 to ``training``, ``acting``, ``rollout`` and ``saving``, each built on the last.

An update takes one of three routes: ``compiled/``; else SB3's own ``train``; or ``update``, where SB3 has no such
target. The first and the last draw their batches through ``sampling`` and share ``targets``.
"""
