"""Random transactions that change rows. Each raises `version`, which is the cursor."""

BEGIN, COMMIT, ROLLBACK = "BEGIN", "COMMIT", "ROLLBACK"
_SAVEPOINT, _BACK = "SAVEPOINT s", "ROLLBACK TO SAVEPOINT s"
CONTROL = {BEGIN, COMMIT, ROLLBACK, _SAVEPOINT, _BACK}
"""These are not counted as statements."""


class Writes:
    def __init__(self, model):
        self.model, self.random = model, model.random
        weights = {
            self.insert: 22,
            self.delete: 16,
            self.update: 44,
            self.change_key: 6,
            self.swap_keys: 3,
            self.spoil_or_mend: 5,
            self.flip_consent: 3,
            self.update_many: 1,
        }
        self._kinds = [kind for kind, weight in weights.items() for _ in range(weight)]

    def transaction(self):
        r, tables = self.random, self.model.tables
        statements = [BEGIN]
        is_rolled_back = r.random() < 0.04
        before = [list(table.keys) for table in tables] if is_rolled_back else None
        for _ in range(r.choice([1, 1, 2, 5, 10, 30])):
            table = r.choice(tables)
            if r.random() < 0.01:
                keys = list(table.keys)
                statements += [_SAVEPOINT, *self.several(table, 3), _BACK]
                table.keys = keys
            else:
                statements += self.several(table, 1)
        if is_rolled_back:
            for table, keys in zip(tables, before, strict=True):
                table.keys = keys
        return [*statements, ROLLBACK if is_rolled_back else COMMIT]

    def several(self, table, count):
        statements = []
        for _ in range(count):
            kind = self.random.choice(self._kinds)
            if len(table.keys) < 10:
                kind = self.insert
            elif kind == self.insert and 2 * len(table.keys) > sum(map(len, table.spans)):
                kind = self.delete
            statements += kind(table)
        return statements

    def insert(self, table):
        return self.insert_keys(table, [self.model.free_key(table)], table.name)

    def fill(self, table, span, into):
        return self.insert_keys(table, self.random.sample(span, len(span) // 4), into)

    def insert_keys(self, table, keys, into):
        table.keys += keys
        names = ", ".join(column.name for column in table.columns)
        rows = (
            f"({key}, {self.model.serial()}, {', '.join(map(self.model.value, table.columns))})"
            for key in keys
        )
        return [f"INSERT INTO {into} (id, version, {names}) VALUES {', '.join(rows)}"]

    def delete(self, table):
        return [f"DELETE FROM {table.name} WHERE id = {table.keys.pop(self._place(table))}"]

    def update(self, table):
        columns = self.random.sample(table.columns, self.random.randint(1, 3))
        return self._set(table, self._assignments(columns), f"id = {self._key(table)}")

    def update_many(self, table):
        column = self.random.choice([c for c in table.columns if not c.unique and c.name != "body"])
        first = self._key(table)
        return self._set(table, self._assignments([column]), f"id BETWEEN {first} AND {first + 30}")

    def spoil_or_mend(self, table):
        value = self.random.choice(["'oops'", "'1'", "'22'"])
        return self._set(table, [f"quantity = {value}"], f"id = {self._key(table)}")

    def flip_consent(self, table):
        return self._set(table, ["consent = 1 - coalesce(consent, 0)"], f"id = {self._key(table)}")

    def change_key(self, table):
        new, old = self.model.free_key(table), table.keys.pop(self._place(table))
        table.keys.append(new)
        also = self._assignments(self.random.sample(table.columns, self.random.randint(0, 2)))
        return self._set(table, [f"id = {new}", *also], f"id = {old}")

    def swap_keys(self, table):
        (a, b), spare = self.random.sample(table.keys, 2), self.model.free_key(table)
        moves = [(a, spare), (b, a), (spare, b)]
        return [s for old, new in moves for s in self._set(table, [f"id = {new}"], f"id = {old}")]

    def touch_all(self, table):
        return self._set(table, [], "TRUE")

    def _place(self, table):
        """Half of the writes go to the ten newest keys, so that one row changes many times over."""
        count = len(table.keys)
        return self.random.randrange(self.random.choice([0, count - 10]), count)

    def _key(self, table):
        return table.keys[self._place(table)]

    def _assignments(self, columns):
        return [f"{column.name} = {self.model.value(column)}" for column in columns]

    def _set(self, table, assignments, where):
        assignments = ", ".join([*assignments, f"version = {self.model.serial()}"])
        return [f"UPDATE {table.name} SET {assignments} WHERE {where}"]
