"""Run the microcircuit over TCP between two hosts, and count the bytes on their link.

The hosts are two network namespaces, joined by a virtual cable and to nothing else. They are made here and removed
afterwards. It needs root, `ip`, and the extra `mpich`.
"""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ranks import MPIEXEC, parser_of_sizes, require_same_files, run

LINK = "cable"
HOSTS = {"10.77.0.1": f"petapy-{os.getpid()}-a", "10.77.0.2": f"petapy-{os.getpid()}-b"}
# Stands in for ssh, which mpiexec would give the option -x, the host and the command.
REMOTE_SHELL = """#!/bin/sh
case $2 in {cases} *) exit 1;; esac
shift 2
exec ip netns exec $namespace unshare --uts sh -c "hostname $namespace; $*"
"""
# So that no transport goes through the memory that the two hosts really share.
ONLY_TCP = ["FI_PROVIDER=tcp", f"FI_TCP_IFACE={LINK}", "UCX_TLS=tcp,self", f"UCX_NET_DEVICES={LINK}"]


def ip(*words):
    return subprocess.run(["ip", *words], check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def two_hosts():
    first, second = HOSTS.values()
    with ExitStack() as removal:
        for namespace in (first, second):
            ip("netns", "add", namespace)
            removal.callback(ip, "netns", "delete", namespace)
        ip("link", "add", LINK, "netns", first, "type", "veth", "peer", "name", LINK, "netns", second)
        for address, namespace in HOSTS.items():
            ip("-n", namespace, "address", "add", f"{address}/30", "dev", LINK)
            for device in ("lo", LINK):
                ip("-n", namespace, "link", "set", device, "up")
        yield


def launcher(folder):
    shell = folder / "remote-shell"
    cases = " ".join(f"{address}) namespace={namespace};;" for address, namespace in HOSTS.items())
    shell.write_text(REMOTE_SHELL.format(cases=cases))
    shell.chmod(0o755)
    address, namespace = next(iter(HOSTS.items()))
    remote = ["-launcher", "ssh", "-launcher-exec", shell, "-hosts", ",".join(HOSTS), "-localhost", address]
    return ["ip", "netns", "exec", namespace, "env", *ONLY_TCP, MPIEXEC, *remote, "-n", 2]


def main():
    options = parser_of_sizes(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name, two_hosts():
        folder = Path(name)
        require_same_files(
            run(folder, "alone", [], options), run(folder, "over TCP", launcher(folder), options)
        )
        for rank, namespace in enumerate(HOSTS.values()):
            (link,) = json.loads(ip("-n", namespace, "-json", "-stats", "link", "show", LINK))
            sent = link["stats64"]["tx"]
            print(f"The host of rank {rank} sent {sent['bytes']:,} bytes in {sent['packets']:,} packets")


if __name__ == "__main__":
    main()
