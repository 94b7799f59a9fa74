from .._model.preview import Diff
from .._model.request import ApprovalEvent, ApprovalRequest, Comment, ConversationMessage

__all__ = ["ApprovalEvent", "ApprovalRequest", "Comment", "ConversationMessage", "Diff"]
