"""A Redis's contents as JSON, which any Redis or Valkey can be given again."""

import json
from pathlib import Path

FORMAT_1 = Path(__file__).with_name("format-1.json")
PUBLIC_URL = "https://notify.example.com"
# With these, a deployment can open what was stored however long ago.
SETTINGS = {"public_url": PUBLIC_URL, "retention": 2**31, "failed_retention": 2**31}


def _text(value):
    """Latin-1 has a character for each byte."""
    return value.decode("latin-1")


def dump(redis):
    readers = {
        "string": lambda key: _text(redis.get(key)),
        "hash": lambda key: {_text(name): _text(value) for name, value in redis.hgetall(key).items()},
        "set": lambda key: sorted(map(_text, redis.smembers(key))),
        "list": lambda key: [_text(each) for each in redis.lrange(key, 0, -1)],
        "zset": lambda key: {_text(name): score for name, score in redis.zrange(key, 0, -1, withscores=True)},
    }
    kinds = {_text(key): _text(redis.type(key)) for key in sorted(redis.keys("gw:*"))}
    return {key: [kind, readers[kind](key)] for key, kind in kinds.items()}


def restore(redis, keys):
    """In one transaction, as a script would have written them."""
    writes = redis.pipeline()
    for key, (kind, value) in keys.items():
        if kind == "string":
            writes.set(key, value.encode("latin-1"))
        elif kind == "hash":
            writes.hset(key, mapping={name: each.encode("latin-1") for name, each in value.items()})
        elif kind == "zset":
            writes.zadd(key, value)
        else:
            (writes.sadd if kind == "set" else writes.rpush)(key, *value)
    writes.execute()


def format_1():
    """`keys` is what was stored; the rest is what the release that stored it answered."""
    return json.loads(FORMAT_1.read_text("utf-8"))
