"""Sampling beside a run."""
