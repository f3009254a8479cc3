"""Making a setup's envs, and building, training and saving its agent."""
