"""The errors of running a thread."""

from ..._model.errors import ApprovalError


class ThreadBusy(ApprovalError):
    """Another run has the thread. Nothing was changed, so it is safe to try again."""


class NotMyTurn(Exception):
    """A worker has to come back later: another run or another worker got to the thread first."""


class LeaseLost(ApprovalError):
    """A run was stopped, since it can no longer be sure that it is the only one on its thread."""


class NotRecognised(ApprovalError):
    """This process's graph does not lead to a call that waits in the thread."""
