import json
from contextlib import suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, RedisError
from redis.retry import Retry

from medsweep.console import say
from medsweep.journal.lease import Lease, Progress
from medsweep_datasets import InputError

LEASE_SECONDS = 15
REDIS_ADVICE = "MEDSWEEP_REDIS_URL should read redis://:***@HOST:PORT/DATABASE, with the password for the stars."


def open_redis(url: str) -> Any:
    try:
        return redis.Redis.from_url(url, socket_timeout=2, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1))
    except ValueError:  # its text may quote a part of the password
        raise InputError(REDIS_ADVICE) from None


class RedisLease(Lease):
    """Seen from any machine. It runs out if its holder dies or is paused."""

    def __init__(self, url: str, sweep: str) -> None:
        self._redis, self._progress_key = open_redis(url), f"medsweep:progress:{sweep}"
        self._lock = self._redis.lock(f"medsweep:lease:{sweep}", timeout=LEASE_SECONDS, thread_local=False)

    def acquire(self) -> bool:
        try:
            if self._lock.acquire(blocking=False):
                return True
            say(f"Waiting up to {LEASE_SECONDS} s, in case this sweep's last driver has died.")
            return self._lock.acquire(blocking_timeout=LEASE_SECONDS + 1)
        except AuthenticationError as error:
            raise InputError(f"Redis refused the login: {error}\n{REDIS_ADVICE}") from None
        except RedisError as error:
            say(f"Cannot reach Redis ({error}). Going on without a lease or live progress until it is back.")
            return True

    def renew(self, progress: Progress) -> None:
        with suppress(RedisError):
            if self._lock.owned():
                self._lock.reacquire()
            elif not self._lock.acquire(blocking=False):  # Redis has lost it, or we were paused
                return
            self._redis.set(self._progress_key, json.dumps(progress), ex=LEASE_SECONDS)

    def release(self) -> None:
        with suppress(RedisError):
            self._lock.release()
            self._redis.delete(self._progress_key)

    def holder(self) -> Progress | None:
        try:
            return json.loads(self._redis.get(self._progress_key) or "{}") if self._lock.locked() else None
        except RedisError as error:
            raise ConnectionError(error) from None
