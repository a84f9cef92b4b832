"""Runs one server, with a relay before it, until standard input ends. This is how Rust's tests use them.

Each line of input is a JSON list: the name of a method of the server or the relay, and its arguments.
Each line of output is the result.
"""

import json
import sys

from .apify import Apify
from .redis import Cluster, ClusterWithReplica, Redis, RedisTls
from .relay import Relay
from .s3 import S3

SERVICES = {each.__name__: each for each in [Apify, Cluster, ClusterWithReplica, Redis, RedisTls, S3]}

with SERVICES[sys.argv[1]]() as service, Relay(service.port) as relay:
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        if name == "relayed_access":
            name, arguments = "access", [*arguments, relay.port]
        method = getattr(service, name, None) or getattr(relay, name)
        print(json.dumps(method(*arguments)), flush=True)
