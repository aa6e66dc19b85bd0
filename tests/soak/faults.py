"""What befalls the jobs and their servers."""

from soak.deck import Deck

ENDING = ("kill", "stop", "reset_table")
"""The faults that end the follower's process."""
KINDS = (
    *ENDING,
    "deploy",
    "restart_source",
    "restart_destination",
    "restart_redis",
    "restart_redis_from_old_dump",
    "empty_redis",
)


class Faults:
    def __init__(self, user, source, destination, redis, random, kinds):
        self.user, self.source, self.destination, self.redis = user, source, destination, redis
        self.random = random
        self.may_end_follower = True
        # A file has no server to restart.
        has_server = hasattr(destination, "restart")
        self._kinds = [kind for kind in kinds if has_server or kind != "restart_destination"]
        self._deck = Deck(self._kinds + ["kill"] * ("kill" in kinds), random)

    def choose(self):
        """Return the next fault's kind, or None if none is allowed."""
        allowed = [kind for kind in self._kinds if self.may_end_follower or kind not in ENDING]
        while allowed:
            if (kind := self._deck.draw()) in allowed:
                return kind
        return None

    def kill(self):
        self.user.kill()
        self.user.start()

    def stop(self):
        """The writes pile up, and a run without --follow has to catch up with them."""
        self.user.stop()

    def reset_table(self):
        self.user.stop()
        self.user.reset_table(self.random.choice(self.source.model.tables).name)
        self.user.start()

    def deploy(self):
        self.user.deploy()

    def restart_source(self):
        self.source.database.restart()

    def restart_destination(self):
        self.destination.restart()

    def restart_redis(self):
        self.redis.server.client.save()
        self.redis.restart()

    def restart_redis_from_old_dump(self):
        """It goes back to its last restart, or to nothing."""
        self.redis.restart()

    def empty_redis(self):
        self.redis.server.client.flushall()
