"""The three classes. They speak SB3's interface, and hand the work to a collector, a replay and a learner."""
