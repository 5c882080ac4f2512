"""Fetches and converts models, and renders chat templates."""
