"""Notifications: an outbox that is written with each event, and its delivery."""
