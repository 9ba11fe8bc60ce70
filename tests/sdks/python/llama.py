"""A real model in llama.cpp's server."""

import os
import subprocess
import urllib.request
from pathlib import Path

from servers import PATIENCE, reserve_port, wait_until

# Its examples teach the small model to be brief, and to call `tide`.
TEMPLATE = Path(__file__).parents[2] / "service/real_servers/llama-server.jinja"


class LlamaServer:
    def __init__(self, folder):
        self.reservation = reserve_port()
        port = self.reservation.getsockname()[1]
        self.base_url = f"http://127.0.0.1:{port}/v1"
        options = {
            "--model": os.environ["CONTINUO_TEST_MODEL"],
            "--chat-template-file": TEMPLATE,
            "--host": "127.0.0.1",
            "--port": port,
            "--ctx-size": 1024,
            "--parallel": 1,
            "--threads": 1,
            # Set here, so that the libraries need no options.
            "--temp": 0,
            "--n-predict": 100,
        }
        command = ["llama-server", *(str(word) for pair in options.items() for word in pair)]
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.child = subprocess.Popen(command, cwd=folder, env=environment)

    def wait_until_ready(self):
        wait_until(self.is_ready)

    def is_ready(self):
        assert self.child.poll() is None, "llama-server has exited"
        try:
            urllib.request.urlopen(f"{self.base_url}/health", timeout=PATIENCE).close()
        except OSError:
            return False
        return True

    def close(self):
        self.child.kill()
        self.child.wait()
        self.reservation.close()
