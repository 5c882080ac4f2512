"""Seeded faults under streaming load. Run it from e2e/ as `python -m chaos`."""
