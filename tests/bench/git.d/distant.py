"""Makes the test host's git servers distant: ports 9022 and 9443 are 22 and 8443, 50 ms away."""

import asyncio
import functools

ONE_WAY = 0.025


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    while data := await reader.read(1 << 16):
        loop.call_later(ONE_WAY, writer.write, data)
    loop.call_later(ONE_WAY, writer.close)


async def join(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await asyncio.sleep(2 * ONE_WAY)  # TCP's handshake
    from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(carry(reader, to_server), carry(from_server, writer), return_exceptions=True)


async def main() -> None:
    for distant, near in [(9443, 8443), (9022, 22)]:
        await asyncio.start_server(functools.partial(join, near), "127.0.0.1", distant)
    await asyncio.Future()


asyncio.run(main())
