import json
import re
from contextlib import suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import (
    AuthenticationError,
    ClusterDownError,
    OutOfMemoryError,
    RedisError,
    ResponseError,
    TryAgainError,
)
from redis.retry import Retry

from medsweep.console import say
from medsweep.journal.lease import Lease, Progress
from medsweep_datasets import InputError

LEASE_SECONDS = 15
REDIS_ADVICE = "MEDSWEEP_REDIS_URL should read redis://:***@HOST:PORT/DATABASE, with the password for the stars."
_RIGHTS_ADVICE = (
    "A lease needs SET, GET, EXPIRE and DEL on the keys medsweep:*, on a primary that is not in cluster mode. "
    "Change MEDSWEEP_REDIS_URL or that user's ACL, or unset the variable."
)
_PASSING = (OutOfMemoryError, ClusterDownError, TryAgainError)  # MASTERDOWN is a ClusterDownError


def open_redis(url: str) -> Any:
    try:
        return redis.Redis.from_url(url, socket_timeout=2, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1))
    except ValueError:  # its text may quote a part of the password
        raise InputError(REDIS_ADVICE) from None


def _is_refusal(error: RedisError) -> bool:
    """Whether Redis has answered, and will answer the same until someone changes a setting."""
    is_passing = isinstance(error, _PASSING) or re.match("BUSY|MISCONF|NOREPLICAS", str(error))
    return isinstance(error, AuthenticationError | ResponseError) and not is_passing


def _explained(error: RedisError) -> str:
    if isinstance(error, AuthenticationError):
        return f"Redis refused the login: {error}\n{REDIS_ADVICE}"
    return f"Redis refused: {error}\n{_RIGHTS_ADVICE}"


class RedisLease(Lease):
    """Seen from any machine. It runs out if its holder dies or is paused.

    Many servers deny scripts, so it checks that it holds the lock and then acts, in two commands. If the lock changes
    hands between them, the new holder's is extended, or is freed until its next renewal.
    """

    def __init__(self, url: str, sweep: str) -> None:
        self._redis, self._progress_key = open_redis(url), f"medsweep:progress:{sweep}"
        self._lock = self._redis.lock(f"medsweep:lease:{sweep}", timeout=LEASE_SECONDS, thread_local=False)
        self._was_refused = False

    def try_commands(self) -> None:
        """Run each command that a lease needs. Raises InputError on a refusal, and RedisError in an outage."""
        try:
            for key in (f"{self._lock.name}:probe", f"{self._progress_key}:probe"):
                self._redis.set(key, "", ex=LEASE_SECONDS)
                self._redis.get(key)
                self._redis.expire(key, LEASE_SECONDS)
                self._redis.delete(key)
        except RedisError as error:
            if _is_refusal(error):
                raise InputError(_explained(error)) from None
            raise

    def acquire(self) -> bool:
        try:
            self.try_commands()
            if self._lock.acquire(blocking=False):
                return True
            say(f"Waiting up to {LEASE_SECONDS} s, in case this sweep's last driver has died.")
            return self._lock.acquire(blocking_timeout=LEASE_SECONDS + 1)
        except RedisError as error:
            say(f"Cannot reach Redis ({error}). Going on without a lease or live progress until it is back.")
            return True

    def renew(self, progress: Progress) -> None:
        try:
            if self._lock.owned():
                self._redis.expire(self._lock.name, LEASE_SECONDS)
            elif not self._lock.acquire(blocking=False):  # Redis has lost it, or we were paused
                return
            self._redis.set(self._progress_key, json.dumps(progress), ex=LEASE_SECONDS)
        except RedisError as error:
            if _is_refusal(error) and not self._was_refused:
                self._was_refused = True
                say(f"{_explained(error)}\nGoing on without a lease or live progress until then.")

    def release(self) -> None:
        with suppress(RedisError):
            if self._lock.owned():
                self._redis.delete(self._lock.name, self._progress_key)

    def holder(self) -> Progress | None:
        try:
            return json.loads(self._redis.get(self._progress_key) or "{}") if self._lock.locked() else None
        except RedisError as error:
            raise ConnectionError(error) from None
