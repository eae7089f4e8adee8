"""A staleproof adapter for the queue of DBOS. Given a path, it only creates that database."""

import sys
from typing import Any

import dbos
from staleproof import serve

QUEUE = "jobs"
# Release 2 declares its queues in code, and release 3 keeps them in the database.
STORES_QUEUES = hasattr(dbos.DBOSClient, "register_queue")
DECLARED_QUEUE = None if STORES_QUEUES else dbos.Queue(QUEUE)


class Worker:
    def __init__(self, path: str) -> None:
        self.client = dbos.DBOSClient(system_database_url=f"sqlite:///{path}")
        self.queue = DECLARED_QUEUE or self.client.retrieve_queue(QUEUE)

    def jobs(self) -> dict[str, str]:
        return {job.workflow_id: job.status for job in self.client.list_workflows()}

    def enqueue(self, n: int) -> None:
        self.client.enqueue({"queue_name": QUEUE, "workflow_name": "job", "workflow_id": f"job{n}"})

    def claim(self, _: int) -> Any:
        """The call with which a worker's queue thread takes its next jobs."""
        return self.client._sys_db.start_queued_workflows(self.queue, "worker", "1", None)

    def close(self) -> None:
        self.client.destroy()


def create(path: str) -> None:
    dbos.run_dbos_database_migrations(f"sqlite:///{path}")
    if STORES_QUEUES:
        dbos.DBOSClient(system_database_url=f"sqlite:///{path}").register_queue(QUEUE)


if __name__ == "__main__":
    if sys.argv[1:]:
        create(sys.argv[1])
    else:
        serve(Worker)
