# The same functions, on another type of cost.
from nearkin_plugins.trws._real import *  # noqa: F403
