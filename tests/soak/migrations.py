"""Random schema changes. Each returns its statements, or None if it does not fit the table."""

import copy

from soak.deck import Deck
from soak.model import PARTITION_SIZE
from soak.writes import BEGIN, COMMIT, ROLLBACK

KINDS = (
    "widen_varchar",
    "int_to_bigint",
    "convert",
    "convert_key",
    "drop_not_null",
    "drop_unique",
    "add_label",
    "add_column",
    "add_column_with_default",
    "rename_column",
    "rename_hashed_column",
    "drop_column",
    "drop_and_add",
    "drop_and_add_filter_column",
    "new_table",
    "attach_partition",
    "detach_partition",
    "truncate",
)
_MOST_TABLES, _MOST_COLUMNS, _FEWEST_COLUMNS = 8, 9, 4
_PLAIN_KINDS = ("int", "int", "varchar", "varchar", "enum", "decimal", "date", "secret")


class Migrations:
    def __init__(self, writes, dialect, *, kinds, by_cursor):
        self.writes, self.model, self.random = writes, writes.model, writes.random
        self.dialect, self.by_cursor = dialect, by_cursor
        self.may_need_acceptance = True
        """If not, new columns get names that a rule covers, and no table is added."""
        self._kinds, self._deck = kinds, Deck(kinds, self.random)

    def next(self):
        """Return a change's kind and its statements, or None if no kind fits any table."""
        r = self.random
        for _ in range(2 * len(self._kinds)):
            kind = self._deck.draw()
            for table in r.sample(self.model.tables, len(self.model.tables)):
                if statements := self._among_writes(kind, table):
                    return kind, statements
        return None

    def _among_writes(self, kind, table):
        r, keys = self.random, list(table.keys)
        abandoned = self._abandoned(table) if r.random() < 0.2 else []
        before = self.writes.several(table, r.choice([0, 5]))
        if not (change := getattr(self, kind)(table)):
            table.keys = keys
            return None
        after = self.writes.several(table, r.choice([0, 0, 20]))
        if not self.dialect.has_transactional_ddl:
            return [*before, *change, *after]
        # PostgreSQL refuses a new label until it is committed.
        if kind == "add_label" or r.random() < 0.5:
            parts = filter(None, [before, change, after])
        else:
            parts = [before + change + after]
        return [*abandoned, *(s for part in parts for s in (BEGIN, *part, COMMIT))]

    def _abandoned(self, table):
        table = copy.deepcopy(table)
        change = self.random.choice([self.add_column, self.drop_column, self.convert])(table)
        return [BEGIN, *(change or []), *self.writes.several(table, 5), ROLLBACK]

    def _pick(self, table, fits):
        columns = [column for column in table.changeable if fits(column)]
        return self.random.choice(columns) if columns else None

    def _seen_by_cursor(self, table, statements):
        """A cursor cannot see that values were rewritten, so such a migration raises it."""
        return statements + (self.writes.touch_all(table) if self.by_cursor else [])

    def widen_varchar(self, table):
        if column := self._pick(table, lambda c: c.kind == "varchar" and c.size < 150):
            column.size += self.random.randint(1, 40)
            return self.dialect.retype(table, column)
        return None

    def int_to_bigint(self, table):
        if column := self._pick(table, lambda c: c.kind == "int"):
            column.kind = "bigint"
            return self.dialect.retype(table, column)
        return None

    def convert(self, table):
        conversions = {
            "int": [("int", "{} / 2"), ("bigint", "{} / 3"), ("varchar", "{} % 1000")],
            "bigint": [("int", "{} % 1000")],
            "varchar": [("int", "char_length({})")],
        }
        if column := self._pick(table, lambda c: c.kind in conversions and not c.unique):
            column.kind, using = self.random.choice(conversions[column.kind])
            statements = self.dialect.retype(table, column, using.format(column.name))
            return self._seen_by_cursor(table, statements)
        return None

    def convert_key(self, table):
        if table.is_partitioned:
            return None
        by, [span] = self.random.randint(1, 100), table.spans
        table.key_kind = self.random.choice(["int", "bigint"])
        table.keys = [key + by for key in table.keys]
        table.spans = [range(span.start + by, span.stop + by)]
        return self._seen_by_cursor(table, self.dialect.shift_keys(table, by))

    def drop_not_null(self, table):
        if column := self._pick(table, lambda c: c.not_null):
            column.not_null = False
            return self.dialect.drop_not_null(table, column)
        return None

    def drop_unique(self, table):
        if column := self._pick(table, lambda c: c.unique):
            column.unique = False
            return [f"ALTER TABLE {table.name} DROP CONSTRAINT unique_{column.number}"]
        return None

    def add_label(self, table):
        if column := self._pick(table, lambda c: c.kind == "enum"):
            column.labels.append(f"l{len(column.labels)}")
            return self.dialect.add_label(table, column)
        return None

    def add_column(self, table, *, has_default=False):
        if len(table.changeable) >= _MOST_COLUMNS:
            return None
        kind = self.random.choice(_PLAIN_KINDS) if self.may_need_acceptance else "secret"
        column = self.model.new_column(kind, not_null=has_default and self.random.random() < 0.7)
        column.unique = kind == "varchar" and not (has_default or table.is_partitioned)
        table.columns.append(column)
        add = (
            self._add(column, has_default) + f", ADD {self.dialect.unique(column)}" * column.unique
        )
        return [*self.dialect.prepare(column), f"ALTER TABLE {table.name} {add}"]

    def add_column_with_default(self, table):
        return self.add_column(table, has_default=True)

    def _add(self, column, has_default):
        default = f" DEFAULT {self.model.value(column, may_be_null=False)}" if has_default else ""
        return f"ADD COLUMN {self.dialect.definition(column)}{default}"

    def rename_column(self, table):
        column = self._pick(table, lambda c: c.name.startswith("c_"))
        return self._rename(table, column, "c") if column and self.may_need_acceptance else None

    def rename_hashed_column(self, table):
        if not (column := self._pick(table, lambda c: c.name.startswith("secret_"))):
            return None
        if self.may_need_acceptance and self.random.random() < 0.5:
            self.model.unprotected.add(column.number)
            return self._rename(table, column, "c")
        return self._rename(table, column, "secret")

    def _rename(self, table, column, prefix):
        old, column.name = column.name, f"{prefix}_{self.model.number()}"
        return [f"ALTER TABLE {table.name} RENAME COLUMN {old} TO {column.name}"]

    def drop_column(self, table):
        # While only hashed columns are added, only those go, or no other would be left to alter.
        column = self._pick(table, lambda c: self.may_need_acceptance or c.kind == "secret")
        if not column or len(table.changeable) <= _FEWEST_COLUMNS:
            return None
        table.columns.remove(column)
        return [f"ALTER TABLE {table.name} DROP COLUMN {column.name}"]

    def drop_and_add(self, table):
        if not (column := self._pick(table, lambda c: not c.unique)):
            return None
        column.not_null = self.random.random() < 0.5
        changes = [f"DROP COLUMN {column.name}", self._add(column, column.not_null)]
        return self._seen_by_cursor(table, [f"ALTER TABLE {table.name} {c}" for c in changes])

    def drop_and_add_filter_column(self, table):
        """In one statement, since a job whose filter has no column is right to stop."""
        if not table.is_filtered:
            return None
        add = f"ADD COLUMN consent int DEFAULT {self.random.randint(0, 1)}"
        return self._seen_by_cursor(table, [f"ALTER TABLE {table.name} DROP COLUMN consent, {add}"])

    def new_table(self, _=None, *, is_partitioned=False):
        if len(self.model.tables) >= _MOST_TABLES or not self.may_need_acceptance:
            return None
        table = self.model.new_table(f"t{len(self.model.tables)}", is_partitioned=is_partitioned)
        self.model.tables.append(table)
        inserts = [s for span in table.spans for s in self.writes.fill(table, span, table.name)]
        return self.dialect.create_table(table) + inserts

    def attach_partition(self, table):
        if not table.is_partitioned or len(table.spans) > 4:
            return None
        span = range(table.spans[-1].stop, table.spans[-1].stop + PARTITION_SIZE)
        table.spans.append(span)
        return self.dialect.attach(table, span, lambda name: self.writes.fill(table, span, name))

    def detach_partition(self, table):
        if len(table.spans) < 3:
            return None
        span = table.spans.pop(0)
        table.keys = [key for key in table.keys if key not in span]
        return self.dialect.detach(table, span)

    def truncate(self, table):
        table.keys = []
        return [f"TRUNCATE TABLE {table.name}"]
