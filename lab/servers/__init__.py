"""Real and small purpose-built servers for the lab's hosts."""
