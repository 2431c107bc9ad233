"""Carries the driver's calls to rank 0, which Ray Train gives no way to call. Bytes, so it needs no torch."""

import asyncio


class Mailbox:
    _answer: asyncio.Future[bytes]

    def __init__(self) -> None:
        self._calls: asyncio.Queue[tuple[bytes, asyncio.Future[bytes]]] = asyncio.Queue()

    async def call(self, request: bytes) -> bytes:
        answer = asyncio.get_running_loop().create_future()
        self._calls.put_nowait((request, answer))
        return await answer

    async def next_request(self, answer_to_last: bytes | None) -> bytes:
        if answer_to_last is not None:
            self._answer.set_result(answer_to_last)
        request, self._answer = await self._calls.get()
        return request
