"""The commands: each opens its inputs, runs a job over them and returns a result."""
