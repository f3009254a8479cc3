"""DQN and QR-DQN with an exploration rule, reward noise and a compiled update."""
