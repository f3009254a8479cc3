"""What is kept beside SB3's replay buffers, writing steps to them, and drawing returns from them."""
