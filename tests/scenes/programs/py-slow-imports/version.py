import importlib
import os

if not os.environ.get("FIXED"):
    for name in "jinja2", "asyncio", "unittest.mock", "email.mime.text", "xmlrpc.server", "pydoc", "doctest":
        importlib.import_module(name)
print("1.0")
