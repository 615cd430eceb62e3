"""Seeded simulation studies. Each prints a Markdown table that the docs hold."""
