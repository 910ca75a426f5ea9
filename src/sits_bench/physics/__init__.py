"""Physical bounds and a queue model in virtual time."""
