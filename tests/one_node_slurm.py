"""Run a shell command beside a Slurm of one node. Start this inside `unshare --net --uts`."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={0}/munge.sock
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/ctld.pid
SlurmdPidFile={0}/d.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=2000
PartitionName=debug Nodes=localhost Default=YES
"""


def wait_until(condition):
    for _ in range(300):
        if condition():
            return
        time.sleep(0.2)
    raise TimeoutError


def output(command):
    return subprocess.run(command.split(), capture_output=True, text=True).stdout


def main(command):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("This changes the host name and the network: run it in namespaces of its own.")
    socket.sethostname("localhost")
    # Slurm resolves names only if there is an address besides 127.0.0.1.
    subprocess.run("ip link set lo up && ip addr add 127.0.0.2/8 dev lo", shell=True, check=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIG.format(folder))
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")

        def daemon(line):
            process = subprocess.Popen(
                line.split(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait, 30)
            stack.callback(process.terminate)

        subprocess.run(["mungekey", "-c", "-k", folder / "munge.key"], check=True)
        files = " ".join(
            f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")
        )
        daemon(f"munged -F --socket={folder}/munge.sock {files}")
        wait_until((folder / "munge.sock").exists)
        daemon("slurmctld -D -c")
        daemon("slurmd -D -N localhost")
        wait_until(lambda: "idle" in output("sinfo -h"))
        code = subprocess.run(command, shell=True).returncode
        wait_until(lambda: not output("squeue -h"))  # or slurmd would hang on its way out
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
