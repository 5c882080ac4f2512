"""Runs a rendered pod's command as a process, with its paths moved into a folder."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.external_image import ASCEND, ascend_tree, installed_agent, project
from harness.local import Member
from harness.processes import memory_kib
from harness.wait import wait_for
from mindie_double import faults as mindie_faults
from vllm_double import faults as vllm_faults

Json = dict[str, Any]

PORT = 8470
PROBE_PORT = 8471
CHIPS = "ascend-910-configuration"

_REFERENCE = re.compile(r"\$\$|\$\((\w+)\)")
_MOVED = re.compile(f"/tandem/|/dev/termination-log|{ASCEND}")


def chip_fault(handling: str, chip: str = "3") -> list[Json]:
    """The operator's annotation for one fault."""
    return [{"device": chip, "type": "CardUnhealthy", "code": "80E01801", "handling": handling}]


class Pod:
    """`flags` replace those of the same names, which have names of the cluster's DNS."""

    member: Member
    process: subprocess.Popen[bytes]

    def __init__(self, rendered: Json, root: Path, ip: str, flags: Sequence[str]) -> None:
        self.name: str = rendered["metadata"]["name"]
        self.root = root
        self.ip = ip
        # Nothing is ever sent to this address, or to a chip's.
        self.host_ip = f"192.0.2.{ip.rpartition('.')[2]}"
        self.environment = {"PATH": f"{root}{ASCEND}/bin:/usr/bin:/bin", "TMPDIR": str(root)}
        self._volumes = rendered["spec"].get("volumes", [])
        [self._container] = rendered["spec"]["containers"]
        self._annotations: dict[str, str] = {}
        root.mkdir(parents=True)
        (root / "dev").mkdir()

        fields = {"metadata.name": self.name, "status.podIP": ip, "status.hostIP": self.host_ip}
        for variable in self._container.get("env", []):
            source = variable.get("valueFrom")
            value = (
                fields[source["fieldRef"]["fieldPath"]]
                if source
                else self._expanded(variable["value"])
            )
            self.environment[variable["name"]] = self._moved(value)
        self._command = []
        for word in self._container["command"]:
            others = [flag for flag in flags if flag.split("=")[0] == word.split("=")[0]]
            self._command += others or [self._moved(self._expanded(word))]

    def equip(self, layout: str, files: Mapping[str, Mapping[str, str]]) -> None:
        """Lays out an engine's pod. `files` has those of each ConfigMap and Secret, by name."""
        shutil.copytree(ascend_tree(layout), self._moved(ASCEND))
        for variable in (mindie_faults.FILE_VARIABLE, vllm_faults.FILE_VARIABLE):
            self.environment[variable] = str(self.root / "faults.json")
        self.mount(files)
        (self.root / "tandem" / "agent").symlink_to(installed_agent())
        self.annotate(CHIPS, self.chips())

    def mount(self, files: Mapping[str, Mapping[str, str]]) -> None:
        """Writes or updates the volumes of its ConfigMaps and Secrets."""
        for volume in self._volumes:
            name = volume.get("configMap", {}).get("name")
            if name := name or volume.get("secret", {}).get("secretName"):
                # Relative, since a leader takes only followers that have its configuration.
                moved = {key: _MOVED.sub(r".\g<0>", text) for key, text in files[name].items()}
                listed = [item["key"] for item in volume.get("secret", {}).get("items", [])]
                project(self._mount_of(volume), {key: moved[key] for key in listed or moved})

    def chips(self) -> Json:
        """The device plugin's annotation. The chips are the odd ones, listed from the last."""
        count = int(self._container["resources"]["limits"]["huawei.com/Ascend910"])
        number = int(self.ip.rpartition(".")[2])
        devices = [
            {
                "device_id": str(chip),
                "device_ip": f"198.18.{number}.{chip}",
                "super_device_id": str(number * 100 + chip),
            }
            for chip in reversed(range(1, 2 * count, 2))
        ]
        return {"server_id": self.host_ip, "super_pod_id": 7, "devices": devices}

    def annotate(self, name: str, value: object) -> None:
        """Text is written as it is. An annotation that is not there is an empty file."""
        self._annotations[name] = value if isinstance(value, str) else json.dumps(value)
        [volume] = [one for one in self._volumes if "downwardAPI" in one]
        names = [item["path"] for item in volume["downwardAPI"]["items"]]
        assert name in names
        project(self._mount_of(volume), {one: self._annotations.get(one, "") for one in names})

    def set_faults_at_start(self, **faults: object) -> None:
        """For the doubles that this pod launches from now on."""
        (self.root / "faults.new").write_text(json.dumps(faults))
        (self.root / "faults.new").replace(self.root / "faults.json")

    def start(self) -> None:
        ports = self.root / "ports"
        ports.unlink(missing_ok=True)
        flags = [f"--listen={self.ip}:{PORT}", f"--probe-listen={self.ip}:{PROBE_PORT}"]
        command = [*self._command, *flags, f"--port-file={ports}"]
        self.process = subprocess.Popen(command, env=self.environment, cwd=self.root)
        self.member = Member(self.name, self.process.pid, PORT, f"http://{self.ip}:{PROBE_PORT}")
        wait_for(f"{self.name} to listen", lambda: ports.exists() or self.has_ended())

    def has_ended(self) -> bool:
        return not hasattr(self, "process") or self.process.poll() is not None

    def ending(self) -> tuple[int, str]:
        """The exit code and the termination message."""
        code = self.process.wait(60)
        message = self.root / "dev" / "termination-log"
        return code, message.read_text() if message.exists() else ""

    def resident_mib(self) -> float:
        return memory_kib(self.process.pid) / 1024

    def kill(self) -> None:
        if not self.has_ended():
            self.process.kill()
            self.process.wait()

    def _mount_of(self, volume: Json) -> Path:
        [mount] = [one for one in self._container["volumeMounts"] if one["name"] == volume["name"]]
        return Path(self._moved(mount["mountPath"]))

    def _expanded(self, text: str) -> str:
        """As the kubelet reads $(NAME) and $$."""
        return _REFERENCE.sub(lambda found: self.environment[found[1]] if found[1] else "$", text)

    def _moved(self, text: str) -> str:
        return _MOVED.sub(lambda found: f"{self.root}{found[0]}", text)
