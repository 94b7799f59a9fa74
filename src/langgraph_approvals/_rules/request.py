from .._model.request import ApprovalEvent, ApprovalRequest

__all__ = ["ApprovalEvent", "ApprovalRequest"]
