from .language import JmesPath as JmesPath
from .references import Reference as Reference
from .references import field_references as field_references
