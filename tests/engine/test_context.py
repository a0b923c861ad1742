import logging
from pathlib import Path

import numpy as np
import pytest
from dask.utils import key_split
from distributed import get_worker
from support import wait_until

from cellarbor._engine import progress
from cellarbor._engine.rows import RowLayout
from cellarbor._engine.stage import MANIFEST, Step
from cellarbor._engine.work_folder import WorkFolder
from cellarbor._errors import DamagedWorkError, InputError


def squares(rows, journal, fail_at=None):
    if rows.start == fail_at:
        raise InputError("scripted failure")
    with journal.open("a") as file:
        file.write(f"rows {rows.start}\n")
    return {"squares": np.arange(rows.start, rows.stop) ** 2}


def countdown(length, journal):
    with journal.open("a") as file:
        file.write(f"part {length}\n")
    return {"values": np.arange(length)[::-1]}


@pytest.fixture
def run(context, tmp_path):
    """Runs a small stage; gives it with the blocks that were really computed."""
    journal = tmp_path / "journal"

    def run(setting=1, fail_at=None, version=1):
        def build(stage):
            layouts = {"squares": RowLayout((25,), np.int64, 10)}
            stage.fill("squares", squares, layouts, journal, fail_at)
            stage.compute_parts("count down", countdown, [(3, journal), (500, journal)])
            return {"total": stage.rows("squares").read().sum()}

        journal.write_text("")
        context._opened_stages.clear()  # as in a new run
        stage = context.stage(Step("example", version, lambda size: 0), {"setting": setting}, build)
        return stage, sorted(journal.read_text().splitlines())

    return run


def test_results_come_in_order_past_the_tasks_in_flight(context):
    assert context.map("powers", pow, [(i, 2) for i in range(150)]) == [i**2 for i in range(150)]


def test_a_finished_stage_is_reused_and_other_inputs_are_not(run, context):
    first, computed = run()
    assert len(computed) == 5
    again, computed = run()
    assert computed == []
    assert again.summary == first.summary == {"total": 4900}
    assert again.parts("count down").read(0)["values"].tolist() == [2, 1, 0]
    assert len(run(setting=2)[1]) == 5
    assert [cost.reused for cost in context.costs] == [False, True, False]
    assert context.costs[1].worker_peak_bytes == context.costs[0].worker_peak_bytes > 0


def test_a_new_version_of_a_stage_resumes_nothing_of_the_old_one(run):
    run()
    assert len(run(version=2)[1]) == 5
    assert run(version=1)[1] == []


def test_blocks_committed_before_a_failure_are_kept(run):
    with pytest.raises(InputError, match="scripted"):
        run(fail_at=20)
    stage, computed = run()
    assert "rows 20" in computed
    assert not {"rows 0", "rows 10"} <= set(computed)
    assert stage.summary == {"total": 4900}


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:2])


@pytest.mark.parametrize("harm", [flip_a_byte, truncate, lambda path: path.unlink()])
def test_damage_is_noticed_and_only_it_is_recomputed(run, harm, caplog):
    stage, _ = run()
    harm(stage.rows("squares").chunk_path(1))
    harm(stage.parts("count down").file(1))
    with pytest.raises(DamagedWorkError):
        stage.rows("squares").read()
    with pytest.raises(DamagedWorkError):
        stage.parts("count down").read(1)
    stage, computed = run()
    assert computed == ["part 500", "rows 10"]
    assert "missing or damaged" in caplog.text
    assert stage.rows("squares").read().tolist() == [i**2 for i in range(25)]


@pytest.mark.parametrize("record", [MANIFEST, "squares/zarr.json"])
def test_a_damaged_record_is_rewritten_from_the_blocks(run, record):
    truncate(run()[0].path / record)
    stage, computed = run()
    assert (computed, stage.summary) == ([], {"total": 4900})


def test_an_edited_summary_is_not_trusted(run):
    manifest = run()[0].path / MANIFEST
    manifest.write_text(manifest.read_text().replace("4900", "4901"))
    assert run()[0].summary == {"total": 4900}


def test_a_second_run_in_the_folder_is_refused(context):
    with pytest.raises(InputError, match="another run"), WorkFolder(context.folder).claimed():
        pass
    assert context.work.last_run()["state"] == "running"


def test_a_newer_work_folder_is_refused(tmp_path):
    (tmp_path / "cellarbor-work.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format version 99"):
        WorkFolder(tmp_path).create()


def test_a_batch_log_gets_lines_with_the_time_left(context, monkeypatch, caplog):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with caplog.at_level(logging.INFO, "cellarbor"):
        context.map("adding", pow, [(1, 1)] * 3)
    assert "adding: 2 of 3 blocks, about" in caplog.text


def test_the_dashboard_names_a_task_by_its_stage(context):
    def build(stage):
        [key] = context.map("k-means, round 2", lambda: get_worker().get_current_task(), [()])
        return {"shown": key_split(key)}

    stage = context.stage(Step("own genes", 1, lambda size: 0), {}, build)
    assert stage.summary["shown"] == "own_genes:_k_means,_round_2"


def test_a_started_task_runs_beside_others(context, tmp_path):
    flag = tmp_path / "flag"
    started = context.workers.start("waiting", wait_until, flag.exists, 20)
    assert context.workers.map("going on", Path.exists, [(flag,)]) == [False]
    flag.touch()
    assert context.workers.map("after", pow, [(2, 2), (3, 2)], [started]) == [4, 9]
    context.workers.result("waiting", started)
