"""What the commands return. Every output format is drawn from these rows."""
