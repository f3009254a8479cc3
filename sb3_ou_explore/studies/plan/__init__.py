"""What a study is: its file, its setups, and the keys that tell runs apart."""
