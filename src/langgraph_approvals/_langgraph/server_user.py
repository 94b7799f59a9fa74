"""The user whom an Agent Server has authenticated for a run."""

from collections.abc import Mapping


def authenticated_user(configurable: Mapping[str, object]) -> str | None:
    """None without custom auth, and for the developers whom Studio or a LangSmith key lets in."""
    user = configurable.get("langgraph_auth_user")
    if user is None:
        return None

    def field(name: str) -> object:
        return user.get(name) if isinstance(user, dict) else getattr(user, name, None)

    if field("kind") == "StudioUser" or type(user).__name__ == "StudioUser":
        return None
    identity = field("identity")  # without auth it is empty, or on Aegra "anonymous"
    return str(identity) if identity and identity != "anonymous" else None
