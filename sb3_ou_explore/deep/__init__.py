"""The deep agents. An agent has a collector, a replay and a learner; each folder imports only those below it.

agents/     the three classes: SB3's interface, and little else
collect/    acting and stepping, and one ``observe`` for each step
compiled/   a faster way to do what a learner's torch code does
learners/   an update for each agent, from batch to loss, and the targets
replay/     what is kept beside SB3's buffer, and drawing returns from it
policies    ScoutDQN's policies, made of the parts in networks/ by a recipe
"""
