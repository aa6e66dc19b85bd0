from .builders import ExpressionKey as ExpressionKey
from .builders import PrimaryKey as PrimaryKey
from .builders import Template as Template
