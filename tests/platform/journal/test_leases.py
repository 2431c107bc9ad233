import os

import pytest

from medsweep.cli.doctor.checks import check_services
from medsweep.errors import SweepError
from medsweep.journal import redis_lease as redis
from medsweep.journal.lease import holding_lease, lease_of
from medsweep.storage.layout import sweep_folder
from medsweep_datasets import InputError
from tests.records import wait_for
from tests.servers import PASSWORD


@pytest.fixture
def with_redis(redis_server, home, monkeypatch):
    monkeypatch.setenv("MEDSWEEP_REDIS_URL", redis_server.environment["MEDSWEEP_REDIS_URL"])
    monkeypatch.setattr(redis, "LEASE_SECONDS", 3)
    return redis_server


@pytest.mark.parametrize("kind", ["home", pytest.param("with_redis", marks=pytest.mark.slow)])
def test_one_driver_at_a_time_and_its_progress_shows(request, kind):
    request.getfixturevalue(kind)
    sweep = sweep_folder("s")
    with holding_lease(sweep) as progress:
        progress["line"] = "half way"
        wait_for(lambda: lease_of(sweep).holder() == {"line": "half way"}, seconds=20)
        with pytest.raises(SweepError, match="already running"), holding_lease(sweep):
            pass
    assert lease_of(sweep).holder() is None


def test_a_dead_drivers_lease_runs_out_and_it_cannot_renew_anothers(with_redis):
    dead, next_one = lease_of(sweep_folder("s")), lease_of(sweep_folder("s"))
    assert dead.acquire()
    assert next_one.acquire()
    next_one.renew({"line": "ours"})
    dead.renew({"line": "stale"})
    dead.release()
    assert dead.holder() == {"line": "ours"}


def test_the_lease_comes_back_with_redis(with_redis):
    sweep = sweep_folder("s")
    with_redis.stop()
    with holding_lease(sweep):
        with pytest.raises(ConnectionError):
            lease_of(sweep).holder()
        with_redis.start()
        wait_for(lambda: lease_of(sweep).holder() is not None, seconds=20)


def test_a_wrong_password_is_refused(with_redis, monkeypatch):
    monkeypatch.setenv("MEDSWEEP_REDIS_URL", with_redis.environment["MEDSWEEP_REDIS_URL"].replace(PASSWORD, "wrong"))
    with pytest.raises(InputError, match="refused the login"):
        lease_of(sweep_folder("s")).acquire()


@pytest.fixture
def administrator(with_redis, monkeypatch):
    """Sets the rights of the user that leases then log in as."""
    url = os.environ["MEDSWEEP_REDIS_URL"]
    client = redis.open_redis(url)
    client.execute_command("ACL", "SETUSER", "sweeps", "on", f">{PASSWORD}", "~medsweep:*", "+@all", "-@scripting")
    monkeypatch.setenv("MEDSWEEP_REDIS_URL", url.replace("//:", "//sweeps:"))
    return client


def test_a_lease_needs_no_scripts_and_says_once_that_it_is_refused(administrator, capsys):
    sweep = sweep_folder("s")
    lease, key = lease_of(sweep), f"medsweep:lease:{sweep}"
    assert lease.acquire()
    administrator.persist(key)
    lease.renew({"line": "renewed"})
    assert administrator.ttl(key) > 0 and lease.holder() == {"line": "renewed"}
    lease.release()
    assert not administrator.keys() and not capsys.readouterr().out

    assert lease.acquire()
    administrator.execute_command("ACL", "SETUSER", "sweeps", "-expire")
    lease.renew({})
    lease.renew({})
    assert capsys.readouterr().out.count("Redis refused") == 1


@pytest.mark.parametrize("rights", [["-expire"], ["-del"], ["resetkeys", "~other:*"]])
def test_missing_rights_are_refused_at_the_start_and_by_the_doctor(administrator, rights):
    administrator.execute_command("ACL", "SETUSER", "sweeps", *rights)
    with pytest.raises(InputError, match=r"Redis refused: .*\nA lease needs"):
        lease_of(sweep_folder("s")).acquire()
    (found,) = (found for found in check_services(None, []) if found.subject == "Redis")
    assert not found.is_ok and "A lease needs" in found.text


def test_a_full_redis_is_an_outage(administrator, capsys):
    administrator.config_set("maxmemory", 1)
    assert lease_of(sweep_folder("s")).acquire()
    assert "Going on without a lease" in capsys.readouterr().out
