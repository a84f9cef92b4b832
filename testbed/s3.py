"""Garage, an S3 server that checks signatures."""

import shutil
import subprocess
from pathlib import Path

from .service import HOST, Service, free_port, is_listening

INSTALLED = Path(__file__).parent.parent / "target/services/bin/garage"
KEY_ID = "GK" + "0" * 24
SECRET = "5ec2e7" * 10 + "5ec2"
BUCKET = "crawls"


class S3(Service):
    def launch(self) -> None:
        self.port, rpc_port = free_port(), free_port()
        (self.home / "garage.toml").write_text(f"""
            metadata_dir = "meta"
            data_dir = "data"
            db_engine = "sqlite"
            replication_factor = 1
            compression_level = "none"
            rpc_bind_addr = "{HOST}:{rpc_port}"
            rpc_public_addr = "{HOST}:{rpc_port}"
            rpc_secret = "{SECRET}"
            [s3_api]
            s3_region = "us-east-1"
            api_bind_addr = "{HOST}:{self.port}"
        """)
        garage = [shutil.which("garage") or str(INSTALLED), "-c", "garage.toml"]

        def run(line: str) -> str:
            return subprocess.check_output(
                garage + line.split(), cwd=self.home, stderr=subprocess.DEVNULL, text=True
            )

        self.spawn([*garage, "server"])
        self.wait_until(lambda: is_listening(self.port) and is_listening(rpc_port))
        run(f"layout assign -z test -c 1G {run('node id -q').split('@')[0]}")
        run("layout apply --version 1")
        run(f"key import --yes {KEY_ID} {SECRET}")
        run(f"bucket create {BUCKET}")
        run(f"bucket allow --read --write {BUCKET} --key {KEY_ID}")

    def access(self, name: str, port: int | None = None) -> tuple[str, dict[str, str]]:
        return f"s3://{BUCKET}/{name}", {
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{port or self.port}",
        }
