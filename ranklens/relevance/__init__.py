"""Relevance labels from clicks, and ratings for the documents that were never shown."""
