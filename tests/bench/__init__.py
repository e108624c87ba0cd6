"""Lockstep against its peers. scripts/bench runs this package."""
