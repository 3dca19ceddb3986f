import json
import os
import signal
import subprocess
import sys

from distributed import Client, LocalCluster

from tests.support.commands import nasion_in_process as nasion


def test_results_equal_a_local_run_when_a_worker_is_killed_midway(database, tmp_path, monkeypatch):
    nasion("enroll", "sim-01", database / "sim-01")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        monkeypatch.chdir(database)
        files = [*sorted(map(os.path.relpath, database.glob("*/*.png"))), "absent.wrl"] * 4
        words = ["identify", "--json", *files]
        victim = min(client.run(os.getpid).values())
        command = [sys.executable, "-m", "nasion.daemon", *words, "--scheduler", cluster.scheduler_address]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
            lines = [run.stdout.readline() for _ in range(5)]
            unfinished = sum(task.state != "memory" for task in list(cluster.scheduler.tasks.values()))
            os.kill(victim, signal.SIGKILL)
            lines += run.stdout
    assert unfinished > 0
    assert run.returncode == 2
    assert [json.loads(line) for line in lines] == nasion(*words, status=2).rows
