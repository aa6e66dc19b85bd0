"""The source database, under the generator's statements."""

import psycopg2
import pymysql

from soak import SoakError
from soak.dialects import MySQLDialect, PostgresDialect
from soak.migrations import Migrations
from soak.model import MARKER, Model
from soak.writes import CONTROL, Writes

_STATEMENTS_PER_TRIP = 500


class Source:
    """Its statements depend on the seed alone, never on timing."""

    def __init__(self, database, random, journal, *, kinds, by_cursor):
        self.database, self.journal = database, journal
        self.dialect = PostgresDialect() if database.scheme == "postgresql" else MySQLDialect()
        self.model = Model(random)
        self.writes = Writes(self.model)
        self.migrations = Migrations(self.writes, self.dialect, kinds=kinds, by_cursor=by_cursor)
        self.statements = self.mark = 0

    def create(self):
        marker = self.model.new_table(MARKER)
        self._run(
            [
                *self.dialect.setup,
                *self.dialect.create_table(marker),
                *self.writes.insert_keys(marker, [1], MARKER),
                *self.migrations.new_table(),
                *self.migrations.new_table(is_partitioned=True),
                *self.migrations.new_table(),
                *self.migrations.new_table(is_partitioned=True),
            ]
        )
        self.journal.begin()

    def write(self, count):
        goal = self.statements + count
        while self.statements < goal:
            statements = []
            while len(statements) < min(_STATEMENTS_PER_TRIP, goal - self.statements):
                statements += self.writes.transaction()
            self._run(statements)

    def migrate(self):
        """Make one schema change, and return its kind, or None if there is none to make."""
        kind, statements = self.migrations.next() or (None, None)
        if kind:
            self.journal.note(kind)
            self._run(statements)
        return kind

    def raise_mark(self):
        """Write what shows, once it is in an output, that all earlier writes were read."""
        self.mark += 1
        self.database.execute(
            f"UPDATE {MARKER} SET quantity = '{self.mark}', version = version + 1"
        )

    def expected_keys(self):
        """Return the keys that pass the filter and the cast, by SQL alone."""
        expected = {}
        for table in self.model.tables:
            rows = self.database.execute(f"SELECT id, consent, quantity FROM {table.name}")
            assert {row[0] for row in rows} == set(table.keys), "the model has lost track"
            expected[table.name] = {
                key
                for key, consent, quantity in rows
                if quantity != "oops" and (consent == 1 or not table.is_filtered)
            }
        return expected

    def _run(self, statements):
        self.journal.add(statements)
        self.statements += sum(statement not in CONTROL for statement in statements)
        try:
            self.database.execute(";\n".join(statements))
        except (psycopg2.Error, pymysql.Error) as error:
            raise SoakError(f"the source refused a statement: {error}") from error
