"""Recall in the ``vg`` and ``vrd`` protocols: functions, and torchmetrics classes on top of them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
