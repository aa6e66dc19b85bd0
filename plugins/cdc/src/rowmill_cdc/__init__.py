"""What the sources that follow a database's log share.

The public names are those in `__init__.pyi`. Each is imported when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
