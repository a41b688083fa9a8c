import pytest

from tests.crash import machines
from tests.crash.power.syscalls import can_intercept
from tests.crash.storm import storm
from tests.support.postgres import shared_postgres


@pytest.mark.timeout(400)
@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_nothing_is_lost_or_done_twice_however_the_server_is_killed(tmp_path, database):
    url = shared_postgres().new_database() if database == "postgresql" else None
    violations, counts = storm(tmp_path, kills=4, seed=7, wires=["openai-completions"], database_url=url)
    assert violations == []
    assert counts["turns_recovered"] and counts["acknowledged_commands"]


@pytest.mark.timeout(400)
def test_nothing_is_lost_or_done_twice_however_the_power_is_cut(tmp_path):
    if not can_intercept():
        pytest.skip("This system has no seccomp notifications.")
    violations, counts = storm(tmp_path, kills=3, seed=7, sessions=2, wires=["openai-completions"], power=True)
    assert violations == []
    assert counts["cuts"] == 3 and counts["syncs"] and counts["acknowledged_commands"]


@pytest.mark.timeout(400)
def test_nothing_is_lost_or_done_twice_on_three_machines_with_one_fault_of_each_kind(tmp_path):
    options = {"wires": ["openai-completions"], "gap": 0.6, "long_share": 0}
    violations, counts = machines.storm(tmp_path, faults=8, seed=7, **options)
    assert violations == []
    assert counts["acknowledged_commands"]
