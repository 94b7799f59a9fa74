from .._model.grant import Grant

__all__ = ["Grant"]
