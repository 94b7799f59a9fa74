from .._model.preview import Diff
from .._model.request import ApprovalEvent, ApprovalRequest, ConversationMessage

__all__ = ["ApprovalEvent", "ApprovalRequest", "ConversationMessage", "Diff"]
