"""A stand-in for the kubelet. It runs an admitted pod from nothing but the API server's objects."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from base64 import b64decode
from contextlib import ExitStack, closing
from pathlib import Path

from . import image
from .network import Network, Route
from .programs import PATIENCE, binary, environment, run, running, wait_until

# Not 127.0.0.1, so that a port open only to the pod itself does not answer.
POD_IP = "127.0.0.2"


class Node(ExitStack):
    """Stops its pods when it closes. Claims keep their contents from one pod to the next."""

    def __init__(self, namespace, folder):
        super().__init__()
        self.namespace, self.folder = namespace, folder

    def schedule(self, manifest):
        return Pod(self, manifest)

    def data(self, kind, name):
        data = self.namespace.get(kind, name)["data"]
        decode = b64decode if kind == "secret" else str.encode
        return {key: decode(value) for key, value in data.items()}

    def claim(self, name, group):
        """The root of a fresh ext4 volume, after fsGroup has been applied to it."""
        root = self.folder / self.namespace.get("persistentvolumeclaim", name)["metadata"]["uid"]
        if not root.exists():
            for folder, mode in ((root, 0o2775), (root / "lost+found", 0o2770)):
                folder.mkdir()
                os.chown(folder, 0, group)
                folder.chmod(mode)
        return root


class Pod:
    def __init__(self, node, manifest):
        self.node, self.manifest, self.spec = node, manifest, manifest["spec"]
        (self.container,) = self.spec["containers"]
        self.folder = Path(tempfile.mkdtemp(dir=node.folder))
        self.network = node.enter_context(closing(Network()))
        self.fs_group = self.spec["securityContext"].get("fsGroup", 0)
        self.hosts = ["localhost"]

    def route(self, host, port, connect, greet=None):
        """Gives the pod a name to resolve and a port to reach."""
        self.hosts.append(host)
        return self.node.enter_context(closing(Route(self.network, port, connect, greet)))

    def route_to_service(self, name, backend):
        """Does for one Service what DNS and kube-proxy do, and returns its port."""
        spec = self.node.namespace.get("service", name)["spec"]
        assert spec["selector"].items() <= backend.manifest["metadata"]["labels"].items()
        assert not spec["selector"].items() <= self.manifest["metadata"]["labels"].items()
        (port,) = spec["ports"]
        host = f"{name}.{self.node.namespace.name}.svc"
        self.route(host, port["port"], lambda: backend.connect(port["targetPort"]))
        return port["port"]

    def connect(self, port_name):
        return self.network.call(socket.create_connection, (POD_IP, self.port(port_name)))

    def port(self, name):
        (port,) = (it["containerPort"] for it in self.container["ports"] if it["name"] == name)
        return port

    def start(self):
        (self.folder / "hosts").write_text(f"127.0.0.1 {' '.join(self.hosts)}\n")
        files = image.files(self.container["image"]) | {"/etc/hosts": str(self.folder / "hosts")}
        volumes = self.sync_volumes()
        self._mounts = [(source, target, True) for target, source in files.items()] + [
            (str(volumes[it["name"]]), it["mountPath"], it.get("readOnly", False))
            for it in self.container.get("volumeMounts", [])
        ]
        self._env = image.ENV | dict(map(self._variable, self.container.get("env", [])))
        self.process = self.exec(*self.container["args"])
        return self

    def exec(self, *arguments, **streams):
        """Runs the image's program in the container. Its output shows if the test fails."""
        (self.folder / "root").mkdir(exist_ok=True)
        security = self.spec["securityContext"] | self.container["securityContext"]
        container = {
            "root": str(self.folder / "root"),
            "is_read_only": security["readOnlyRootFilesystem"],
            "mounts": self._mounts,
            "user": security["runAsUser"],
            "group": security["runAsGroup"],
            "groups": [self.fs_group] if self.fs_group else [],
            "command": [*image.ENTRYPOINT, *arguments],
            "env": self._env,
        }
        enter = Path(__file__).with_name("enter.py")
        command = ("unshare", "--mount", sys.executable, "-I", enter, json.dumps(container))
        return self.network.call(self.node.enter_context, running(*command, **streams))

    def _variable(self, variable):
        if "value" in variable:
            return variable["name"], variable["value"]
        source = variable["valueFrom"]["secretKeyRef"]
        return variable["name"], self.node.data("secret", source["name"])[source["key"]].decode()

    def sync_volumes(self):
        """Brings the volumes up to date, and returns their folders by name."""
        return {it["name"]: self._volume(it) for it in self.spec.get("volumes", [])}

    def _volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            return self.node.claim(claim["claimName"], self.fs_group)
        files = {}
        for source in volume["projected"]["sources"]:
            ((kind, reference),) = source.items()
            data = self.node.data(kind.lower(), reference["name"])
            items = reference.get("items") or [{"key": key, "path": key} for key in data]
            files |= {item["path"]: data[item["key"]] for item in items}
        root = self.folder / f"volume-{volume['name']}"
        _project(root, files, volume["projected"]["defaultMode"], self.fs_group)
        return root

    def passes(self, probe):
        target = self.container[f"{probe}Probe"]["grpc"]
        # The port has no reflection, and so grpcurl needs the messages described.
        command = [
            *("grpcurl", "-plaintext", "-import-path", Path(__file__).parent),
            *("-proto", "health.proto", "-connect-timeout", "3"),
            *("-d", json.dumps({"service": target["service"]})),
            *(f"{POD_IP}:{target['port']}", "grpc.health.v1.Health/Check"),
        ]
        done = self.network.call(subprocess.run, command, env=environment(), capture_output=True)
        return done.returncode == 0 and json.loads(done.stdout).get("status") == "SERVING"

    def wait_until_ready(self):
        for probe in ("startup", "readiness"):
            wait_until(lambda probe=probe: self.passes(probe), self.process)
        assert self.passes("liveness")
        return self

    def continuo(self, *arguments, key=""):
        """Runs the command line as if through `kubectl port-forward`."""
        env = environment(CONTINUO_API_KEY=key, CONTINUO_SERVER=f"127.0.0.1:{self.port('grpc')}")
        return self.network.call(run, binary(), *arguments, env=env)

    def exit_code(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.process.terminate()
        assert self.exit_code() == 0


def _project(root, files, mode, group):
    """Lays files out as the kubelet does: root's own, behind links that change all at once."""
    root.mkdir(exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=root))
    version.chmod(0o755)
    for path, content in files.items():
        file = version / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        os.chown(file, 0, group)
        file.chmod(mode | 0o440 if group else mode)

    previous = (root / "..data").resolve()
    is_first = not previous.exists()
    (root / "..data_tmp").symlink_to(version.name)
    (root / "..data_tmp").replace(root / "..data")
    if is_first:
        for entry in version.iterdir():
            (root / entry.name).symlink_to(f"..data/{entry.name}")
    else:
        shutil.rmtree(previous)
