"""Delivering the outbox's notifications to webhooks and Slack."""
