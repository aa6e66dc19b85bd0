import psycopg

from rowmill_sql import DbapiDatabase, DbapiDriver, DbapiSession


class Driver(DbapiDriver):
    driver_error = psycopg.Error
    placeholder = "%s"

    def connect(self, url, directory):
        url = url.replace("psycopg://", "postgresql://", 1)
        return psycopg.connect(url, autocommit=True, options="-c TimeZone=UTC")


class Reader(Driver, DbapiSession):
    def streaming_cursor(self):
        return self.connection.cursor("rows")  # A named cursor leaves the rows on the server.


class Writer(Driver, DbapiDatabase):
    large_bytes = "bytea"
    longest_name = 63

    def comment_of(self, table):
        sql = "SELECT obj_description(%s::regclass, 'pg_class')"
        return self.fetch(sql, [self.table(table)])[0][0]
