"""How workers leave a real scheduler, as the keeper gets to see it."""

import asyncio
from contextlib import asynccontextmanager

from distributed import Client, Scheduler, Worker

from cellarbor._cluster.scheduler_plugin import WorkerWatch

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def watched():
    """Gives the roster, a client, and a function that starts a job's worker."""
    roster = WorkerWatch(walltime=3600)
    async with (
        Scheduler(plugins=[roster], port=0, **LOOPBACK) as scheduler,
        Client(scheduler.address, asynchronous=True, set_as_default=False) as client,
    ):
        yield (
            roster,
            client,
            lambda name: Worker(scheduler.address, nthreads=1, name=name, **LOOPBACK),
        )


def test_a_worker_that_is_stopped_is_not_taken_for_retired():
    async def scenario():
        async with watched() as (roster, _, worker):
            async with worker("worker1-0"):
                await until(lambda: roster.connected() == {"worker1"})
            await until(lambda: not roster.connected())
            assert (roster.ever_joined, roster.out_of_time) == ({"worker1"}, set())

    asyncio.run(scenario())


def test_a_result_that_is_lost_with_each_retiring_worker_ends_the_run():
    async def scenario():
        async with watched() as (roster, client, worker):
            needed = client.submit(pow, 2, 3, key="partial_sums-1")
            for name in ("worker1", "worker2", "worker3"):
                assert roster.endless_task is None
                async with worker(name) as only:
                    await until(lambda: needed.done() and only.data)
                    await only.close_gracefully()
                await until(lambda: not roster.connected() and not needed.done())
                assert name in roster.out_of_time
            assert roster.endless_task[0] == "partial sums"

    asyncio.run(scenario())
