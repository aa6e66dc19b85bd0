from .join import WARNING_PREFIX as WARNING_PREFIX
from .join import Join as Join
from .join import JoinStep as JoinStep
from .reference import InMemoryTable as InMemoryTable
from .reference import Key as Key
from .reference import Reference as Reference
from .reference import find_field as find_field
from .reference import keys_of as keys_of
