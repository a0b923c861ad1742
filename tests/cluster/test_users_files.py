"""The work folder may hold the user's files, even under the names that we like."""

import json
import shutil

import pytest
from cluster.runs import RESOURCES, write_cluster_file
from support import QUICK, ROOT, cells, saved

from cellarbor._cluster import tls
from cellarbor._cluster.queues.logs import make_log_folder
from cellarbor._engine.work_folder import WorkFolder
from cellarbor._tasks.work_folders import remove_work_folder

THEIRS = [
    *("keys/sample_key.csv", "keys/key.pem", "keys/certificate.pem", "cellarbor-keys/key.pem"),
    *("logs/worker1.log", "logs/worker1.sh", "logs/driver.log", "logs/driver.sh"),
    *("worker-jobs.json", "driver-job.json", "stages/larva-3/notes.txt"),
]


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"jobs": ["mine"]}')


def kept(folder, names):
    return {(folder / name).read_text() for name in names} == {'{"jobs": ["mine"]}'}


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def run(tmp_path):
    source = saved(cells(60), tmp_path / "in.h5ad")
    return [source, "-o", tmp_path / "out.h5ad", *QUICK]


def test_a_run_a_submit_and_a_cancel_leave_them_alone(cli, run, tmp_path, command):
    put(tmp_path, THEIRS)
    words = [*run, "--workdir", tmp_path, "--cluster", tmp_path / "cluster.yaml", "--overwrite"]
    write_cluster_file(tmp_path, {"cores": 1})
    cli("run", *words)
    assert "Start worker" in (tmp_path / "cellarbor-logs/worker1.log").read_text()

    write_cluster_file(tmp_path, RESOURCES)
    command("sbatch", "echo Submitted batch job 7")
    command("squeue", "echo '7|FAILED|None|cellarbor'")
    command("scancel", "")
    assert "cellarbor-logs/driver.log" in cli("submit", *words)
    assert "ended at start-up" in cli("run", *words, code=1)
    assert "cellarbor-logs/driver.log" in cli("status", tmp_path)
    cli("cancel", tmp_path)
    assert kept(tmp_path, THEIRS)
    assert {name for name in files_in(tmp_path) if name.startswith(("keys/", "logs/"))} < {*THEIRS}
    assert {path.name for path in tmp_path.glob("*keys*")} == {"keys", "cellarbor-keys"}


def test_a_file_put_beside_our_keys_stays(tmp_path):
    with tls.temporary_keys(tmp_path) as keys:
        assert keys.key == tmp_path / "keys/key.pem"
        put(tmp_path, ["keys/mine"])
    assert files_in(tmp_path) == {"keys/mine"}


def test_a_linked_folder_is_not_ours(tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "logs").symlink_to(make_log_folder(tmp_path / "other"))
    assert make_log_folder(tmp_path) == tmp_path / "cellarbor-logs"


def test_the_default_work_folder_goes_but_not_what_was_put_into_it(tmp_path):
    work, theirs = tmp_path / "work", ["notes.txt", "logs/mine.log", "stages/larva-3/notes.txt"]
    for names in (theirs, []):
        shutil.unpack_archive(ROOT / "tests/fixtures/v1/work.zip", work)
        put(work, [*names, "logs/worker1.log", "worker-jobs.json"])
        remove_work_folder(work)
        if names:
            assert files_in(work) == {*theirs, "cellarbor-work.json"}
            shutil.rmtree(work)
    assert not work.exists()


def test_a_file_in_the_default_work_folder_outlives_the_run(cli, run, tmp_path):
    work = tmp_path / "cellarbor-work-out.h5ad"
    WorkFolder(work).create()
    put(work, ["notes.txt"])
    cli("run", *run)
    assert files_in(work) - {"cellarbor.lock"} == {
        "notes.txt",
        "cellarbor-work.json",
        "cellarbor-run.json",
    }


def test_the_jobs_of_a_released_work_folder_are_found(cli, tmp_path, command):
    WorkFolder(tmp_path).create()
    (tmp_path / "driver-job.json").write_text(json.dumps({"kind": "slurm", "job": "7"}))
    (tmp_path / "worker-jobs.json").write_text(json.dumps({"kind": "slurm", "jobs": ["8", "9"]}))
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/driver.log").write_text("its last words")
    cancelled = command("scancel", "")
    command("squeue", "[[ -s ${0%/*}/scancel.calls ]] || echo '8|RUNNING|None|cellarbor-worker'")
    assert "its last words" in cli("status", tmp_path)
    assert "cancelled 8" in cli("cancel", tmp_path)
    assert cancelled() == ["8"]
