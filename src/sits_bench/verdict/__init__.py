"""Profiles, intervals and criteria."""
