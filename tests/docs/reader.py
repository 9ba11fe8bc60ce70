"""Someone who types a page's commands in an empty folder, one after the other."""

import contextlib
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from blocks import ROOT, Command, match

PATIENCE = 60
HERE = Path(__file__).resolve().parent
# Any other program is not found, so a new example cannot build, install or deploy by accident.
PROGRAMS = """base64 bash cat cp curl cut dotnet env git grep grpcurl head helm jq kubectl
llama-server ls mkdir mv openssl printenv psql rm sed sh sleep sort tail tee touch tr wc"""
SERVER = re.compile(r"\bcontinuo (serve|simulate)\b|^llama-server|&$")
ANNOUNCEMENT = re.compile(r"^(console at )?https?://127\S+\n", re.M)
HOST = re.compile(r"\b(?:https?|postgres)://(?:[^@/\s]*@)?([\w.-]+)")
# Variables and functions are exported, and so handed to the next command.
SHELL = """set -aeo pipefail
trap 'env -0 > "$SAVED"' EXIT
source "$TESTS/helpers.sh"
"""


def free_ports(count):
    """Below those that the kernel and scripts/with-postgres hand out, so that they stay free."""
    ports = []
    for port in random.sample(range(10000, 20000), 1000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(str(port))
        if len(ports) == count:
            return ports
    raise OSError("no port is free")


class Process:
    def __init__(self, command, folder, environment, log, typed=""):
        self.command, self.log = command, log
        with log.open("w") as output:
            self.child = subprocess.Popen(
                ["bash", "-c", SHELL + command],
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE if typed else subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                # A job in the background inherits an ignored Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        if typed:
            with self.child.stdin as keyboard:
                keyboard.write(typed.encode())

    @property
    def printed(self):
        return self.log.read_text(errors="replace")

    def __str__(self):
        return f"$ {self.command}\n{self.printed[-3000:]}"

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            has_ended = self.child.poll() is not None
            if condition():
                return
            assert not has_ended, f"it ended with {self.child.returncode}:\n{self}"
            assert time.monotonic() < deadline, f"it is stuck:\n{self}"
            time.sleep(0.01)

    def finish(self):
        self.wait_until(lambda: self.child.poll() is not None)
        return self.child.returncode

    def send(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)


class Reader:
    def __init__(self, home, page):
        self.home, self.page, self.folder = home, page, home / "work"
        self.processes, self.servers, self.copied = [], {}, {}
        defaults = ["50051", "8080", "8000", "9464", "4317"]
        closed, *ports = free_ports(len(defaults) + 1)
        self.ports = dict(zip(defaults, ports, strict=True))

        programs = home / "bin"
        programs.mkdir()
        (programs / "continuo").symlink_to(os.environ["CONTINUO_TEST_BINARY"])
        (programs / "mcp-server-git").symlink_to(Path(sys.executable).with_name("mcp-server-git"))
        for name in PROGRAMS.split():
            assert shutil.which(name), f"{name} is not installed"
            (programs / name).symlink_to(shutil.which(name))

        outputs = shutil.ignore_patterns("bin", "obj", "__pycache__", ".*")
        shutil.copytree(ROOT / "examples", self.folder / "examples", ignore=outputs)
        for path in self.folder.rglob("*"):
            if path.is_file():
                path.write_text(self.localize(path.read_text()))
        (self.folder / "helm").symlink_to(ROOT / "helm")

        self.environment = {
            **{name: it for name, it in os.environ.items() if name.startswith("CONTINUO_TEST_")},
            "PATH": str(programs),
            "HOME": str(home),
            "TMPDIR": str(home),
            "ROOT": str(ROOT),
            "TESTS": str(HERE),
            "SAVED": str(home / "environment"),
            "PYTHON": sys.executable,
            "PYTHONPATH": str(ROOT / "clients/python/src"),
            "CONTINUO_LISTEN": self.localize("127.0.0.1:50051"),
            "CONTINUO_SERVER": self.localize("127.0.0.1:50051"),
            "CONTINUO_SIMULATE_LISTEN": self.localize("127.0.0.1:8080"),
            "CONTINUO_SIMULATE_PACE": "0s",
            "CONTINUO_MIN_FREE_SPACE": "1MiB",
            "OPENAI_BASE_URL": self.localize("http://127.0.0.1:8080/v1"),
            "OPENAI_MODEL": "simulated",
            # A call beyond loopback goes to a closed port.
            "http_proxy": f"http://127.0.0.1:{closed}",
            "https_proxy": f"http://127.0.0.1:{closed}",
            "no_proxy": "127.0.0.1,localhost",
            "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
            "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
            "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
            "DOTNET_LTTNG": "0",
            "DOTNET_NOLOGO": "1",
            "DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK": "1",
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
            "MSBUILDDISABLENODEREUSE": "1",
            "UseSharedCompilation": "false",
        }
        if page.script:
            (home / "script.toml").write_text(self.localize(page.script))
            self.environment["CONTINUO_SIMULATE_SCRIPT"] = str(home / "script.toml")

    def localize(self, text):
        """Puts the simulator in OpenAI's place, and free ports in the place of the defaults."""
        for old, new in self.page.swaps.items():
            text = text.replace(old, new.replace("{folder}", str(self.folder)))
        text = text.replace("https://api.openai.com", "http://127.0.0.1:8080")
        port = r"(127\.0\.0\.1:|localhost:|--port |default=)(\d+)"
        return re.sub(port, lambda it: it[1] + self.ports.get(it[2], it[2]), text)

    def on_loopback(self, text):
        text = self.localize(text)
        others = set(HOST.findall(text)) - {"127.0.0.1", "localhost"}
        assert not others, f"swap {others} for loopback in table.py"
        return text

    def start(self, command, typed=""):
        log = self.home / f"{len(self.processes)}.log"
        self.processes.append(Process(command, self.folder, self.environment, log, typed))
        return self.processes[-1]

    def finish(self, process):
        status = process.finish()
        saved = Path(self.environment["SAVED"]).read_text().split("\0")[:-1]
        self.environment = dict(it.split("=", 1) for it in saved)
        return status

    def do(self, commands):
        """Runs commands of the table's."""
        if commands:
            process = self.start(self.localize(commands))
            assert self.finish(process) == 0, process

    def serve(self, command):
        """Leaves a server running, as in another terminal, once it answers."""
        process = self.start(command.removesuffix("&"))
        self.servers[SERVER.search(command)[0]] = process
        if command.startswith("llama-server"):
            health = self.localize("curl -sf http://127.0.0.1:8080/health")
            process.wait_until(lambda: self.start(health).finish() == 0)
        else:
            process.wait_until(lambda: ANNOUNCEMENT.search(process.printed))
        return process

    def type(self, command, shown="", hints=None):
        """Runs a command of the page's, and checks its status and its output."""
        hints = hints or Command()
        self.do(hints.before)
        command = self.on_loopback(command)
        # What the reader would copy from earlier output.
        for placeholder, value in self.copied.items():
            command = command.replace(placeholder, value)
        typed = hints.typed and f"{hints.typed}\n"
        shown = self.localize(shown.replace(f"\n{typed}", "\n") + hints.prints)

        if SERVER.search(command):
            process = self.serve(command)
        elif "^C" in shown:
            process = self.start(command, typed)
            process.wait_until(
                lambda: match(shown.split("^C")[0].rstrip() + "...", process.printed) is not None
            )
            self.do(f"await {hints.ctrl_c_when or 'true'}")
            process.send(signal.SIGINT)
            assert process.finish() in (130, -signal.SIGINT), process
            shown = shown.split("^C")[1]
        else:
            process = self.start(command, typed)
            assert self.finish(process) == hints.status, process

        # A hint names the server only if that is not the default.
        printed = process.printed.replace(self.localize(" --server 127.0.0.1:50051"), "")
        values = match(shown, printed)
        assert values is not None, f"expected:\n{shown}\nbut got:\n{process}"
        self.copied |= values
        self.do(hints.then)

    def close(self):
        running = [it for it in self.processes if it.child.poll() is None]
        for process in running:
            process.send(signal.SIGKILL)
            process.child.wait()
