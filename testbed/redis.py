"""Valkey or Redis, whichever is on PATH: alone, with TLS, or as a cluster."""

import shutil
import signal
import subprocess
from urllib.parse import quote

from .service import HOST, Service, free_port, is_listening

FLAVOUR = "valkey" if shutil.which("valkey-server") else "redis"
PASSWORD = "hunter2/@:#?%"
SLOTS = 16384


class Redis(Service):
    scheme = "redis"
    size = 1

    def __init__(self) -> None:
        super().__init__()
        self.ports = [free_port() for _ in range(self.size)]
        self.port = self.ports[0]
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    def options(self, node: int) -> str:
        return f"--port {self.ports[node]}"

    def launch(self) -> None:
        for node in range(self.size):
            self.start(node)

    def access(self, name: str, port: int | None = None) -> tuple[str, dict[str, str]]:
        return f"{self.scheme}://:{quote(PASSWORD, safe='')}@{HOST}:{port or self.port}?prefix={name}", {}

    def start(self, node: int = 0) -> None:
        common = ["--bind", HOST, "--save", "", "--dbfilename", f"{node}.rdb"]
        passwords = ["--requirepass", PASSWORD, "--masterauth", PASSWORD]
        command = [f"{FLAVOUR}-server", *common, *passwords, *self.options(node).split()]
        self.processes[node] = self.spawn(command)
        self.wait_until(lambda: is_listening(self.ports[node]))

    def kill(self, node: int = 0) -> None:
        self.processes[node].kill()
        self.processes[node].wait()

    def freeze(self, node: int = 0) -> None:
        self.processes[node].send_signal(signal.SIGSTOP)

    def thaw(self, node: int = 0) -> None:
        self.processes[node].send_signal(signal.SIGCONT)

    def ask(self, node: int, *words: object) -> str:
        client = [f"{FLAVOUR}-cli", "-h", HOST, "-p", str(self.ports[node]), "-a", PASSWORD]
        ran = subprocess.run([*client, *map(str, words)], capture_output=True, check=True)
        return ran.stdout.decode(errors="replace").strip()


class RedisTls(Redis):
    """It also asks for the client's certificate, as Redis does by default."""

    scheme = "rediss"

    def options(self, node: int) -> str:
        files = "--tls-cert-file cert.pem --tls-key-file key.pem --tls-ca-cert-file cert.pem"
        return f"--port 0 --tls-port {self.port} {files}"

    def launch(self) -> None:
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test "
            f"-addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:FALSE "
            "-keyout key.pem -out cert.pem"
        )
        subprocess.run(command.split(), cwd=self.home, capture_output=True, check=True)
        super().launch()

    def access(self, name: str, port: int | None = None) -> tuple[str, dict[str, str]]:
        cert, key = self.home / "cert.pem", self.home / "key.pem"
        return (
            f"{super().access(name, port)[0]}&ssl_certfile={cert}&ssl_keyfile={key}&ssl_ca_certs={cert}",
            {},
        )


class Cluster(Redis):
    """Three primaries."""

    size = 3

    def __init__(self) -> None:
        super().__init__()
        self.buses = [free_port() for _ in range(self.size)]

    def options(self, node: int) -> str:
        return (
            f"{super().options(node)} --cluster-enabled yes --cluster-port {self.buses[node]} "
            f"--cluster-config-file {node}.conf --cluster-require-full-coverage no "
            "--cluster-node-timeout 1000 --repl-diskless-sync-delay 0"
        )

    def launch(self) -> None:
        super().launch()
        for node in range(3):
            self.ask(node, "CLUSTER", "SET-CONFIG-EPOCH", node + 1)
            self.ask(node, "CLUSTER", "ADDSLOTSRANGE", SLOTS * node // 3, SLOTS * (node + 1) // 3 - 1)
        for node in range(self.size):
            for other in range(node):
                self.ask(node, "CLUSTER", "MEET", HOST, self.ports[other], self.buses[other])
        self.wait_until(lambda: all(self.is_settled(node) for node in range(self.size)))

    def is_settled(self, node: int) -> bool:
        lines = self.ask(node, "CLUSTER", "INFO").split()
        return "cluster_state:ok" in lines and f"cluster_slots_ok:{SLOTS}" in lines

    def id(self, node: int) -> str:
        return self.ask(node, "CLUSTER", "MYID")


class ClusterWithReplica(Cluster):
    """Node 3 stands in for node 0."""

    size = 4

    def launch(self) -> None:
        super().launch()
        self.ask(3, "CLUSTER", "REPLICATE", self.id(0))
        self.wait_until(lambda: "master_link_status:up" in self.ask(3, "INFO", "replication"))
        self.wait_until(lambda: all("slave" in self.ask(node, "CLUSTER", "NODES") for node in range(3)))
