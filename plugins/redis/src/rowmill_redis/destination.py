"""The `redis` destination."""

from collections.abc import Sequence

from rowmill import (
    Context,
    Destination,
    JobError,
    Load,
    Schema,
    Source,
    component,
    did_you_mean,
)
from rowmill_redis.write_options import WriteOptions


@component
class RedisDestination(WriteOptions, Destination):
    """Write each row to Redis, and follow its updates and its deletion."""

    def read_back(self, schemas: Sequence[Schema]) -> Sequence[Source]:
        from rowmill_redis.read_back import StoredKeys  # imports the driver

        return [StoredKeys(self, schemas)]

    def plan(self, schemas: Sequence[Schema], context: Context) -> Load:
        from rowmill_redis.load import RedisLoad  # imports the driver

        nesting = [self.nest.foreign_key, self.nest.nesting_key] if self.nest else []
        problems = [
            f"{schema.table} has no field {name!r}{did_you_mean(name, schema.names)}"
            for schema in map(self.stored_schema, schemas)
            for name in (*self.named_fields, *nesting)
            if not schema.open and name not in schema.by_name
        ]
        if problems:
            raise JobError(*problems)
        return RedisLoad(self, schemas, context)
