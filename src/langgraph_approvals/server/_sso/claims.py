"""From the provider's verified claims to a reviewer."""

from collections.abc import Mapping
from datetime import timedelta
from typing import cast

from ..._model.errors import NotAllowed
from ..._model.limits import MAX_NAME
from ..._model.text import clipped, shown, visible
from ..._model.values import dumps
from ...inbox import Reviewer
from ...inbox._service.reviewers import SESSION_LIFE
from .settings import OIDC

_Claims = Mapping[str, object]
_ASK = "Ask whoever runs this inbox."


def lacks_any(sso: OIDC, claims: _Claims) -> bool:
    """Some providers keep the ID token small, and give the rest only when they are asked."""
    wanted = [sso._name_claim, sso._roles_claim, sso._tenants_claim]
    wanted += ["email_verified"] if sso._name_claim == "email" else []
    return any(_claim(claims, name) is None for name in wanted if name)


def subject(sso: OIDC, claims: _Claims) -> str:
    """The only pair that OpenID Connect promises to be one person's for good."""
    return dumps([sso._issuer, claims["sub"]])


def reviewer(sso: OIDC, claims: _Claims) -> Reviewer:
    """They may have no role. Raises NotAllowed."""
    name = _claim(claims, sso._name_claim)
    name = str(name) if type(name) is int else name
    if not (isinstance(name, str) and _is_plain(name)):
        raise NotAllowed(
            f"The provider's claim {shown(sso._name_claim)} gives no usable name for you. {_ASK}"
        )
    verified = claims.get("email_verified")
    if sso._name_claim == "email" and not (verified is True or verified == "true"):
        raise NotAllowed(
            "The provider has not verified your e-mail address. Verify it there first."
        )
    given = _values(claims, sso._roles_claim)
    roles = [role for each in given for role in sso._roles.get(each, ())] if sso._roles else given
    tenants = _values(claims, sso._tenants_claim) if sso._tenants_claim else []
    return Reviewer(name, roles, tenants)


def label(claims: _Claims) -> str:
    """What colleagues know them by. They may have chosen it, so it is only ever shown."""
    found = (claims.get(name) for name in ("name", "email", "preferred_username"))
    return next((clipped(x.strip(), 80) for x in found if isinstance(x, str) and x.strip()), "")


def session_life(sso: OIDC, claims: _Claims) -> timedelta:
    # Both are by the provider's clock, which need not agree with ours.
    seconds = cast(float, claims["exp"]) - cast(float, claims["iat"])
    return sso._session_life or timedelta(seconds=min(seconds, SESSION_LIFE.total_seconds()))


def _claim(claims: object, name: str) -> object:
    """A claim's own name may have dots in it, as a URL does."""
    if not isinstance(claims, Mapping):
        return None
    if name in claims:
        return claims[name]
    head, dot, rest = name.partition(".")
    return _claim(claims.get(head), rest) if dot else None


def _values(claims: _Claims, name: str) -> list[str]:
    """A list, or one value. Text is never split, since groups' names have spaces and commas."""
    found = _claim(claims, name)
    listed = found if isinstance(found, list) else [found]
    words = (str(each).strip() for each in listed if type(each) in (str, int))
    return [word for word in words if _is_plain(word)]


def _is_plain(word: str) -> bool:
    is_visible = word.isprintable() and visible(word) == word == word.strip()
    return is_visible and 0 < len(word) <= MAX_NAME
