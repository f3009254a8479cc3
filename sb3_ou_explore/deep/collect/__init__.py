"""Getting steps from the envs: choosing actions, stepping, following masks, and handing each step on."""
