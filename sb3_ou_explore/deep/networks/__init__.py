"""The parts of ScoutDQN's network, in the order in which they run: the scaling, a torso and a head."""
