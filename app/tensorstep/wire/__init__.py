"""Messages between a session and its agent, and the connection that carries them."""
