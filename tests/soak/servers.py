"""The servers of one scenario. Each can be restarted alone."""

import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from support.live import LOGICAL
from support.mysql_servers import BINARY_LOG, mysql_server
from support.redis_servers import redis_server
from support.servers import free_port, mariadb_server, postgres_server

# A killed server must keep what it committed. Writing is enough for that; it need not sync.
_DURABLE = {"innodb-flush-log-at-trx-commit": 2}
# If rowmill holds a lock for good, the migration that waits for it fails.
_LOCK_SECONDS = 120


def database_server(kind, *, is_source):
    if kind == "postgres":
        settings = LOGICAL | {"lock_timeout": f"{_LOCK_SECONDS}s"} if is_source else {}
        return postgres_server(settings | {"full_page_writes": "off", "max_wal_size": "128MB"})
    settings = BINARY_LOG | {"lock-wait-timeout": _LOCK_SECONDS} if is_source else {}
    return {"mariadb": mariadb_server, "mysql": mysql_server}[kind](settings | _DURABLE)


class RestartableRedis:
    """Starts from its last dump, if it has one."""

    def __init__(self, folder):
        self._settings, self._running = {"port": free_port(), "dir": folder}, ExitStack()
        self.restart()

    def restart(self):
        self.close()
        self.server = self._running.enter_context(redis_server(self._settings))

    def close(self):
        self._running.close()


@contextmanager
def restartable_redis():
    with tempfile.TemporaryDirectory(prefix="rowmill-db-") as parent:
        # Under root the server runs as `nobody`.
        Path(parent).chmod(0o711)
        (folder := Path(parent, "dumps")).mkdir()
        folder.chmod(0o777)
        with closing(RestartableRedis(folder)) as redis:
            yield redis
