from .keys import keyed_numbers as keyed_numbers
from .method import FieldMismatchError as FieldMismatchError
from .method import KeyedMethod as KeyedMethod
from .method import Method as Method
