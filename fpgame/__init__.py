"""Reinforcement learning in large populations.

Names load on first use, so that `import fpgame` and `fpgame --help` stay instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
