"""Checks of a log or a verdict, each with its code and its sentence."""
