"""What the generator knows of the source: each table's columns and keys, but no other values."""

import itertools
import re
from dataclasses import dataclass, field

MARKER = "marker"
"""A table that only tells how far an output has come."""
FIXED_COLUMNS = ("id", "email", "consent", "quantity", "body", "version")
"""Those that the job names, or that every table needs. Their names never change."""
FILTERED = ("t2", "t3")
"""In PostgreSQL a filter needs whole old rows. The other tables keep the default identity."""
PARTITION_SIZE = 400
RAW_VALUE = re.compile(r"raw(\d+)\.\d+@")
"""Matches a value of a hashed column, and gives that column's number."""


@dataclass
class Column:
    name: str
    kind: str
    number: int = 0
    size: int = 10
    labels: list = field(default_factory=lambda: ["l0", "l1"])
    not_null: bool = False
    unique: bool = False


@dataclass
class Table:
    name: str
    columns: list
    spans: list
    """The ranges that keys come from: one for each partition, or just one."""
    is_partitioned: bool = False
    key_kind: str = "int"
    keys: list = field(default_factory=list)

    @property
    def changeable(self):
        return [column for column in self.columns if column.name not in FIXED_COLUMNS]

    @property
    def is_filtered(self):
        return self.name in FILTERED


class Model:
    def __init__(self, random):
        self.random = random
        self.tables = []
        self.unprotected = set()
        """The numbers of hashed columns that were given a name that no rule covers."""
        self._numbers, self._serials = itertools.count(1), itertools.count(1)

    def number(self):
        return next(self._numbers)

    def serial(self):
        return next(self._serials)

    def new_column(self, kind, **more):
        number = self.number()
        return Column(f"{'secret' if kind == 'secret' else 'c'}_{number}", kind, number, **more)

    def new_table(self, name, *, is_partitioned=False):
        columns = [
            Column("email", "secret", not_null=True),
            Column("consent", "flag"),
            Column("quantity", "digits"),
            Column("body", "large"),
            self.new_column("secret"),
            self.new_column("int", not_null=True),
            self.new_column("varchar", not_null=True),
            self.new_column("varchar", unique=not is_partitioned),
            self.new_column("enum"),
        ]
        spans = [range(n * PARTITION_SIZE, (n + 1) * PARTITION_SIZE) for n in range(3)]
        return Table(name, columns, spans if is_partitioned else [range(1200)], is_partitioned)

    def free_key(self, table):
        """Keys come from a small range, so that those of deleted rows come back."""
        while (key := self.random.choice(self.random.choice(table.spans))) in table.keys:
            pass
        return key

    def value(self, column, *, may_be_null=True):
        """Return a random value that the column allows, in SQL."""
        r = self.random
        if may_be_null and not column.not_null and r.random() < 0.08:
            return "NULL"
        match column.kind:
            case "secret":
                return f"'raw{column.number}.{self.serial()}@example.test'"
            case "flag":
                return "1" if r.random() < 0.85 else "0"
            case "digits":
                return "'oops'" if r.random() < 0.08 else f"'{r.randrange(1000)}'"
            case "large" if r.random() < 0.04:
                return f"repeat('{r.getrandbits(64):016x}', {r.randint(640, 1500)})"
            case "int":
                return str(r.randint(-(2**31), 2**31 - 1))
            case "bigint":
                return str(r.randint(-(2**62), 2**62))
            case "decimal":
                return f"{r.randint(-9999, 9999)}.{r.randrange(100):02}"
            case "date":
                return f"'{r.randint(1990, 2030)}-{r.randint(1, 12):02}-{r.randint(1, 28):02}'"
            case "enum":
                return f"'{r.choice(column.labels)}'"
            case "varchar" if column.unique:
                return f"'{self.serial():u>{column.size}}'"
            case _:
                text = r.choice(
                    ["", "a", "it's", 'ä€😀"', f"t{r.randrange(999)}", "w" * column.size]
                )
                return "'" + text.replace("'", "''") + "'"
