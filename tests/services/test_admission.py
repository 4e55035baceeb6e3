import asyncio
from math import inf

import pytest

from endcap.errors import Overloaded
from endcap.ranking.placing import Level
from endcap_model_server.admission import AT_ONCE, QUEUE_LENGTH, Admission


class Desk:
    """An `Admission` on a clock that the test moves, whose requests last until they are let go."""

    def __init__(self):
        self.now, self.done = 0.0, asyncio.Event()
        self.admission = Admission(lambda: self.now)

    async def request(self, seconds=1.0):
        async with self.admission.turn(seconds) as level:
            await self.done.wait()
            return level

    async def arrive(self, count, seconds=1.0):
        tasks = [asyncio.create_task(self.request(seconds)) for _ in range(count)]
        for _ in range(50 * AT_ONCE):
            await asyncio.sleep(0)
        return tasks

    async def finish(self, tasks):
        self.done.set()
        return [
            Overloaded if isinstance(each, Overloaded) else each
            for each in await asyncio.gather(*tasks, return_exceptions=True)
        ]


def test_the_longer_a_request_waits_the_less_it_gets_and_the_next_gets_everything():
    async def scenario():
        desk = Desk()
        tasks = await desk.arrive(AT_ONCE, inf)
        for desk.now, seconds in ((0, 0.3), (0, inf), (0, 1), (0.1, 1), (0.2, 1)):
            tasks += await desk.arrive(1, seconds)
        desk.now = 0.25
        return (await desk.finish(tasks))[AT_ONCE:], await desk.request()

    assert asyncio.run(scenario()) == ([Overloaded, Level.FULL, Level.TRENDING, Level.SIMPLE, Level.FULL], Level.FULL)


@pytest.mark.parametrize(("waiting", "waited"), [(1, 0.4), (QUEUE_LENGTH, 0)])
def test_an_old_or_full_queue_refuses_on_arrival_all_but_batch_work(waiting, waited):
    async def scenario():
        desk = Desk()
        tasks = await desk.arrive(AT_ONCE) + await desk.arrive(waiting)
        desk.now = waited
        with pytest.raises(Overloaded):
            await desk.request()
        return await desk.finish(tasks + await desk.arrive(1, inf))

    outcomes = asyncio.run(scenario())
    assert Overloaded not in outcomes
    assert outcomes[-1] == Level.FULL


def test_a_near_deadline_steps_down_until_the_level_proves_quick_again():
    async def scenario():
        desk = Desk()
        desk.done.set()
        for _ in range(100):
            async with desk.admission.turn(1):
                desk.now += 0.02
        return [await desk.request(0.05) for _ in range(200)]

    levels = asyncio.run(scenario())
    assert (levels[0], levels[-1]) == (Level.SIMPLE, Level.FULL)


def test_callers_who_hang_up_give_back_their_places():
    async def scenario():
        desk = Desk()
        for turns in range(100):
            tasks = [asyncio.create_task(desk.request()) for _ in range(2 * AT_ONCE)]
            for _ in range(turns):
                await asyncio.sleep(0)
            for task in tasks:
                task.cancel()
        await desk.arrive(0)
        tasks = await desk.arrive(AT_ONCE + 1)
        desk.now = 0.3
        return await desk.finish(tasks)

    assert asyncio.run(scenario()) == [Level.FULL] * AT_ONCE + [Level.TRENDING]
