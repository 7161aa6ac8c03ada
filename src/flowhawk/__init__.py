"""flowhawk: a network intrusion detector."""
