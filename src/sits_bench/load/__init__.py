"""Sending requests and timing the replies."""
