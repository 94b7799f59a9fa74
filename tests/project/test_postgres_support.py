import psycopg
import pytest


@pytest.mark.parametrize("crash", [False, True])
def test_a_restart_keeps_the_address_and_the_data(postgres, postgres_url, crash):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7 AS n")
    postgres.stop(crash=crash)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(postgres_url)
    postgres.start()
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT n FROM kept").fetchall() == [(7,)]
