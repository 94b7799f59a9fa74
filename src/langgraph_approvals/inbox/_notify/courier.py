from .dispatcher import Dispatcher as Courier
from .dispatcher import checked

__all__ = ["Courier", "checked"]
