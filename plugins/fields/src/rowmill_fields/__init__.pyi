from .add import AddField as AddField
from .filter import Filter as Filter
from .map import Map as Map
from .remove import RemoveField as RemoveField
from .rename import RenameField as RenameField
