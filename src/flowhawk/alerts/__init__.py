"""Gathers the detectors' evidence into incidents, and incidents into the stories of hosts."""
