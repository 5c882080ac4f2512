"""Fetches and converts models, and renders chat templates."""

__version__ = "0.1.0"
