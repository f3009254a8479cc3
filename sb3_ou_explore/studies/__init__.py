"""Studies: tasks × arms × seeds, run in parallel, summarised and drawn.

Imports point down through ``report``, ``run``, ``score``, ``agents`` and ``plan``. The modules beside those folders
are named from outside, by the manual, study files or saved models, and so keep their paths.
"""
