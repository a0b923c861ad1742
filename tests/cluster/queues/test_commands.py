"""Cluster files, and the scripts for queues that cannot be run here."""

import pytest
from support import ROOT, cells, saved

from cellarbor import InputError
from cellarbor._cluster.config import load_cluster


def cluster_from(tmp_path, text):
    (tmp_path / "cluster.yaml").write_text(text)
    return load_cluster(tmp_path / "cluster.yaml")


def test_yamls_traps(tmp_path):
    config = cluster_from(
        tmp_path, "kind: Slurm\nwalltime: 12:00:00\nmemory: 4G\nqueue: no\naccount: 0123"
    )
    assert (config.walltime, config.memory, config.queue, config.account) == (
        43_200,
        2**32,
        "no",
        "0123",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("walltime: 12:00", "walltime: give HH:MM:SS"),
        ("memory: 4000", "memory: give a size with its unit"),
        ("kind: slurm", "needs memory"),
        ("core: 2", "did you mean 'cores'"),
        ("queue: short", "kind is local"),
        ('{kind: slurm, memory: 4G, queue: "a\\nrm x"}', "queue: string should match"),
    ],
)
def test_a_wrong_cluster_file_names_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        cluster_from(tmp_path, text)


def test_the_shipped_examples_load():
    kinds = {
        load_cluster(path).kind
        for path in [ROOT / "cluster.yaml", *ROOT.glob("workflows/clusters/*")]
    }
    assert kinds == {"local", "slurm", "pbs", "sge", "lsf", "htcondor", "existing"}


@pytest.mark.parametrize(
    ("kind", "directives"),
    [
        (
            "slurm",
            [
                "#SBATCH --cpus-per-task=4",
                "#SBATCH --mem=8G",
                "#SBATCH -t 26:30:00",
                "#SBATCH --nodes=1",
                "#SBATCH -A lab",
            ],
        ),
        (
            "pbs",
            ["#PBS -l select=1:ncpus=4:mem=8192MB", "#PBS -l walltime=26:30:00", "#PBS -q long"],
        ),
        ("sge", ["#$ -pe smp 4", "#$ -l h_rt=26:30:00", "#$ -P lab"]),
        ("lsf", ["#BSUB -n 4", "#BSUB -W 26:30\n", '#BSUB -R "span[hosts=1]"']),
        (
            "htcondor",
            ["MY.DaskWorkerCores = 4", "allowed_execute_duration = 95400", "$(DOLLAR)(x)"],
        ),
    ],
)
def test_a_dry_run_prints_each_queues_scripts(cli, tmp_path, kind, directives):
    resources = "cores: 4, memory: 8G, walltime: 1-02:30:00, queue: long, account: lab"
    cluster_from(tmp_path, f"{{kind: {kind}, {resources}, setup: [module load python]}}")
    source = saved(cells(50), tmp_path / "$(x).h5ad")
    printed = cli(
        "submit",
        source,
        "--rep",
        "X_pca",
        "-o",
        tmp_path / "o.h5ad",
        "--cluster",
        tmp_path / "cluster.yaml",
        "--dry-run",
    )
    for line in [
        *directives,
        "module load python",
        "--lifetime 94950s",
        "--tls-key",
        "NUMBA_NUM_THREADS=1",
    ]:
        assert line in printed
    assert len(list(tmp_path.iterdir())) == 2


def test_an_existing_scheduler_is_used_and_left_running(cli, tmp_path):
    from distributed import LocalCluster

    source = saved(cells(50), tmp_path / "in.h5ad")
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
    }
    with LocalCluster(
        n_workers=1,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    ) as theirs:
        cluster_from(tmp_path, f"kind: existing\naddress: {theirs.scheduler_address}")
        cli(
            "run",
            source,
            "--rep",
            "X_pca",
            "-o",
            tmp_path / "o.h5ad",
            "--cluster",
            tmp_path / "cluster.yaml",
        )
        assert theirs.workers[0].state.executed_count > 10
