"""Logs whose true values are known."""
