"""The scout: it remembers where the agent has been, and goes to the least tried action within reach.

``sketch`` and ``cells`` turn observations into cells, ``graph`` values each action in each cell, ``outings`` says when
the scout acts, ``trail`` minds loops where state is hidden, and ``scout`` holds all of it for an agent.
"""
