import numpy as np
import pytest
from gymnasium import spaces

from sb3_ou_explore.exploration import make_rule
from sb3_ou_explore.exploration.explorer import Explorer


def late_share(is_pooled, n_pictures, pays_every):
    """The share of outings after 5,000 steps, in which whoever plays loses a point as often."""
    explorer = Explorer(make_rule("scout", {"mind_loops": False}), 2, 1, 0, spaces.Box(0, 1, (3, 3)))
    scout, pictures, out = explorer.scout, np.random.default_rng(0).random((n_pictures, 1, 3, 3), np.float32), []
    if is_pooled:
        scout.serve_pooled_network()
    for step in range(8000):
        actions, ended = explorer.step(0.1, observations=pictures[step % n_pictures])[0], np.array([step % 100 == 99])
        reward = -float((step + 1) % pays_every == 0)
        scout.take_note(None, np.maximum(actions, 0), reward, pictures[(step + 1) % n_pictures], ended, ended)
        explorer.episode_starts[:] = ended
        out.append(scout.is_out[0])
    return np.mean(out[5000:])


@pytest.mark.parametrize(
    "is_pooled, n_pictures, pays_every, gives_way",
    [(True, 9000, 10, True), (False, 9000, 10, False), (True, 20, 10, False), (True, 9000, 9000, False)],
)
def test_the_scout_gives_way_where_pictures_are_new_and_rewards_frequent(is_pooled, n_pictures, pays_every, gives_way):
    share = late_share(is_pooled, n_pictures, pays_every)
    assert share < 0.05 if gives_way else share > 0.5
