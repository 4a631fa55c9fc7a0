import functools
import json
import os
import ssl
import urllib.request


def make_client() -> urllib.request.OpenerDirector:
    context = ssl.create_default_context(cafile="bundle.pem")
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))


if os.environ.get("FIXED"):
    make_client = functools.cache(make_client)


def fetch_account(number: int) -> dict[str, bool]:
    with make_client().open(f"https://127.0.0.1:28506/accounts/{number}") as reply:
        return json.load(reply)


print(sum(fetch_account(number)["active"] for number in range(80)), "active accounts")
