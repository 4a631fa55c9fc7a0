import asyncio
import os
import urllib.request


def fetch_price(item: int) -> int:
    with urllib.request.urlopen(f"http://127.0.0.1:28471/{item}") as reply:
        return int(reply.status)


async def quote(item: int) -> int:
    return await asyncio.to_thread(fetch_price, item) if os.environ.get("FIXED") else fetch_price(item)


async def main() -> None:
    print(sum(await asyncio.gather(*map(quote, range(12)))))


asyncio.run(main())
