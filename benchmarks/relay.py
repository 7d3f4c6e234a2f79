"""A relay on loopback that makes an API server seem far away."""

import asyncio
import contextlib
import json
from urllib.parse import urlsplit


async def distant_kubeconfig(rig, text, round_trip):
    """Returns a kubeconfig like `text` whose server is behind a new relay, which lasts as long as the rig."""
    config = json.loads(text)
    cluster = config["clusters"][0]["cluster"]
    server = urlsplit(cluster["server"])

    async def carry_both_ways(reader, writer):
        await asyncio.sleep(round_trip)  # TCP's own handshake.
        far_reader, far_writer = await asyncio.open_connection(server.hostname, server.port)
        await asyncio.gather(_carry(reader, far_writer, round_trip / 2), _carry(far_reader, writer, round_trip / 2))

    def connected(reader, writer):
        rig.tasks.append(asyncio.create_task(carry_both_ways(reader, writer)))

    relay = await asyncio.start_server(connected, "127.0.0.1", 0, start_serving=False)
    rig.tasks.append(asyncio.create_task(relay.serve_forever()))
    cluster["server"] = f"https://127.0.0.1:{relay.sockets[0].getsockname()[1]}"
    return json.dumps(config)


async def _carry(reader, writer, delay):
    """Passes each piece on after the delay, without holding up those behind it."""
    loop, pieces = asyncio.get_running_loop(), asyncio.Queue()

    async def deliver():
        while (piece := await pieces.get())[1]:
            await asyncio.sleep(piece[0] - loop.time())
            if not writer.is_closing():
                writer.write(piece[1])
        writer.close()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(deliver())
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                pieces.put_nowait((loop.time() + delay, data))
        pieces.put_nowait((0, b""))
