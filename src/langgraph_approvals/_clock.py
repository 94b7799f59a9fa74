"""Time and randomness, in one place. Call these through the module, so that tests can set them."""

import secrets
from datetime import UTC, datetime

HEARTBEAT = 1.0
"""Seconds between the signs of life of a running effect."""

LEASE = 6.0
"""Seconds without a sign of life, after which a claim is dead."""

HANDOVER = 0.5
"""Seconds that a run is given to store its step, after its effect has finished."""


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    return secrets.token_hex(16)


def fraction() -> float:
    """A random number from 0 to 1."""
    return secrets.SystemRandom().random()
