"""Concepts in running text."""
