"""Turning tenants on in an inbox of 0.1.0 frees no key, lifts no stop and loses no request."""

from langgraph.checkpoint.sqlite import SqliteSaver
from sqlalchemy import text
from stored.test_stored_migration import folder, migrated, old  # noqa: F401
from stored_graphs import ask, graphs


def test_what_was_stored_holds_for_every_tenant(old, folder):  # noqa: F811
    with old.begin() as connection:
        connection.execute(text("""INSERT INTO approvals_stops VALUES ('refund', 1, 'olga')"""))
    effects = []
    with migrated(old) as inbox, SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
        graph = inbox.attach(graphs(saver, effects)["toolnode"], name="shop", tenant=lambda _: "a")
        [stop] = inbox.stops(tenant="a")
        assert (stop.tool, stop.by, stop.tenant) == ("refund", "olga", None)
        assert ask(graph, "again", "wire P") == []
        [voted] = inbox.pending()
        inbox.decide(voted.id, "approve", by="ben", roles=["finance"])
        inbox.unpause("refund")
        inbox.resume_ready()
        assert ("V" in effects, inbox.get(voted.id).tenant) == (True, None)
