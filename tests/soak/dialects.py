"""How each source spells the statements that differ."""

_TYPES = {
    "secret": "varchar(60)",
    "flag": "int",
    "digits": "varchar(5)",
    "decimal": "decimal(8,2)",
}


class _Dialect:
    def type_of(self, column):
        if column.kind == "varchar":
            return f"varchar({column.size})"
        return _TYPES.get(column.kind, column.kind)

    def definition(self, column):
        return f"{column.name} {self.type_of(column)}{' NOT NULL' * column.not_null}"

    def prepare(self, column):
        """Return what must run before a table can have the column."""
        return []

    def unique(self, column):
        return f"CONSTRAINT unique_{column.number} UNIQUE ({column.name})"

    def create_table(self, table):
        parts = ["id int PRIMARY KEY", "version bigint", *map(self.definition, table.columns)]
        parts += [self.unique(column) for column in table.columns if column.unique]
        return [
            *(statement for column in table.columns for statement in self.prepare(column)),
            *self._create(table, f"CREATE TABLE {table.name} ({', '.join(parts)})"),
        ]


class PostgresDialect(_Dialect):
    has_transactional_ddl = True
    # Outside the job's schema, a partition is no table of the job's while it is detached.
    setup = ("CREATE SCHEMA parts",)

    def type_of(self, column):
        special = {"enum": f"enum_{column.number}", "large": "text"}
        return special.get(column.kind) or super().type_of(column)

    def prepare(self, column):
        labels = ", ".join(map(repr, column.labels))
        return [f"CREATE TYPE enum_{column.number} AS ENUM ({labels})"] * (column.kind == "enum")

    def _create(self, table, create):
        # Uncompressed, every large value is stored out of line.
        storage = f"ALTER TABLE {table.name} ALTER body SET STORAGE EXTERNAL"
        if not table.is_partitioned:
            return [create, storage, *self._identity(table, table.name)]
        partitions = [s for span in table.spans for s in self.attach(table, span, lambda _: [])]
        return [f"{create} PARTITION BY RANGE (id)", storage, *partitions]

    def _identity(self, table, name):
        return [f"ALTER TABLE {name} REPLICA IDENTITY FULL"] * table.is_filtered

    def retype(self, table, column, using=None):
        change = f"ALTER {column.name} TYPE {self.type_of(column)}"
        if using:
            change = f"ALTER {column.name} DROP DEFAULT, {change} USING {using}"
        return [f"ALTER TABLE {table.name} {change}"]

    def shift_keys(self, table, by):
        return [f"ALTER TABLE {table.name} ALTER id TYPE {table.key_kind} USING id + {by}"]

    def drop_not_null(self, table, column):
        return [f"ALTER TABLE {table.name} ALTER {column.name} DROP NOT NULL"]

    def add_label(self, table, column):
        return [f"ALTER TYPE enum_{column.number} ADD VALUE '{column.labels[-1]}'"]

    def attach(self, table, span, inserts_into):
        name, bounds = f"parts.{table.name}_{span.start}", f"({span.start}) TO ({span.stop})"
        return [
            f"CREATE TABLE {name} (LIKE {table.name} INCLUDING STORAGE)",
            *self._identity(table, name),
            *inserts_into(name),
            f"ALTER TABLE {table.name} ATTACH PARTITION {name} FOR VALUES FROM {bounds}",
        ]

    def detach(self, table, span):
        return [f"ALTER TABLE {table.name} DETACH PARTITION parts.{table.name}_{span.start}"]


class MySQLDialect(_Dialect):
    has_transactional_ddl = False
    setup = ()

    def type_of(self, column):
        if column.kind == "enum":
            return f"enum({', '.join(map(repr, column.labels))})"
        return "mediumtext" if column.kind == "large" else super().type_of(column)

    def _partition(self, span):
        return f"PARTITION p{span.start} VALUES LESS THAN ({span.stop})"

    def _create(self, table, create):
        if table.is_partitioned:
            create += f" PARTITION BY RANGE (id) ({', '.join(map(self._partition, table.spans))})"
        return [create]

    def retype(self, table, column, using=None):
        """There is no USING here, so an update converts the values first."""
        update = [f"UPDATE {table.name} SET {column.name} = {using}"] if using else []
        return [*update, f"ALTER TABLE {table.name} MODIFY {self.definition(column)}"]

    def shift_keys(self, table, by):
        return [
            f"ALTER TABLE {table.name} MODIFY id {table.key_kind}",
            f"UPDATE {table.name} SET id = id + {by} ORDER BY id DESC",
        ]

    drop_not_null = add_label = retype

    def attach(self, table, span, inserts_into):
        add = f"ALTER TABLE {table.name} ADD PARTITION ({self._partition(span)})"
        return [add, *inserts_into(table.name)]

    def detach(self, table, span):
        return [f"ALTER TABLE {table.name} DROP PARTITION p{span.start}"]
