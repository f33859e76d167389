"""Turning a session's turns into cards."""
