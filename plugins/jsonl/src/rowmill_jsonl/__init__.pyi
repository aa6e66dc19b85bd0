from .records import MAX_ROW_BYTES as MAX_ROW_BYTES
from .records import TOO_LARGE as TOO_LARGE
from .records import split_records as split_records
from .source import SUFFIXES as SUFFIXES
