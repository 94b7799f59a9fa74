from .._model.decisions import Approve, Edit, EditedAction, Reject, Respond

__all__ = ["Approve", "Edit", "EditedAction", "Reject", "Respond"]
