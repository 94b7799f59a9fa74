"""What can be a tenant's name. Names are compared exactly."""

import unicodedata
from collections.abc import Collection

from .limits import MAX_NAME
from .text import clipped, shown, visible

EVERY_TENANT = "*"
"""In a list of tenants: all of them, and the requests that have none."""


def tenant_name(name: object) -> str:
    """The name of one tenant. Raises TypeError or ValueError."""
    if not isinstance(name, str):
        raise TypeError(f"A tenant's name is a string, not {type(name).__name__}. Use str().")
    name = str.__str__(name)  # the value, where it is a member of an enum
    if name == EVERY_TENANT:
        raise ValueError('"*" stands for all tenants, so it cannot be the name of one.')
    is_plain = len(name) <= MAX_NAME and name.isprintable() and visible(name) == name
    if not (name and is_plain and name == name.strip()):
        raise ValueError(
            f"{shown(clipped(name, 80))} cannot be a tenant's name. Use 1 to {MAX_NAME} visible "
            "characters, with no space at either end."
        )
    # Not mended, since the application may take the two spellings for two tenants.
    if not unicodedata.is_normalized("NFC", name):
        raise ValueError(
            f"{shown(clipped(name, 80))} cannot be a tenant's name. It only looks like the one "
            "that people type, as when an accent is stored apart from its letter. Use "
            'unicodedata.normalize("NFC", name).'
        )
    return name


def typed_tenant(text: str) -> str:
    """A name that somebody has typed or pasted, for `tenant_name` to check."""
    return unicodedata.normalize("NFC", text.strip())


def tenant_names(tenants: Collection[str] | None) -> tuple[str, ...]:
    """A list of tenants, sorted. It may have `*`. A lone string is one tenant."""
    if tenants is None:
        return ()
    if isinstance(tenants, bytes) or not isinstance(tenants, Collection):
        raise TypeError("tenants must be names of tenants, such as ['acme'], or ['*'] for all.")
    given = (tenants,) if isinstance(tenants, str) else tenants
    return tuple(sorted({each if each == EVERY_TENANT else tenant_name(each) for each in given}))
