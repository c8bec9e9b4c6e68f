"""Layers and networks. The public ones are graph diffusion and the two graphs that it runs on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
