"""Delivering the outbox's notifications to their receivers."""
