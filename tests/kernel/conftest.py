from support.deploys import plain, ran  # noqa: F401
from support.fixtures.gate import *  # noqa: F403
