"""The scout: it remembers where the agent has been, and goes to the least tried action within reach.

``sketch`` and ``cells`` turn observations into cells, ``graph`` values each action in each cell, ``share`` says what
the scout has earned, from ``contest`` and ``shaping``, and ``outings`` when it acts. ``trail`` minds loops where state
is hidden, and ``scout`` holds all of it for an agent.
"""
