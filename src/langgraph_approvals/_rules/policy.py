from .._model.policy import Policy

__all__ = ["Policy"]
