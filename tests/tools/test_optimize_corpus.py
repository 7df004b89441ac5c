import pytest

from tools import corpus, optimize_corpus
from tools.corpus.workspace import cubin_path


@pytest.fixture
def run(tmp_path, monkeypatch, compile_case, capsys):
    """Gives the exit status and the totals, on a corpus of a kernel that gains and its debug build."""
    monkeypatch.setattr(corpus, "ROOT", tmp_path)
    for name, options in (("plain", ()), ("debug", ("-G",))):
        path = cubin_path("cases", "sm_90", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(compile_case("outer_product", "sm_90", *options))

    def run(*arguments):
        status = optimize_corpus.main(arguments)
        heading, *rows = map(str.split, capsys.readouterr().out.splitlines())
        total = next(row[1:] for row in rows if row[0] == "total")
        counts = dict(zip(heading, total, strict=True))
        return status, *(int(counts[name]) for name in ("kernels", "lifted", "changed", "crashed"))

    return run


def crash(module, kernel):
    raise IndexError


def test_a_crash_fails_the_run_and_is_all_that_resuming_tries_again(run, monkeypatch):
    examine = optimize_corpus.examine
    monkeypatch.setattr(optimize_corpus, "examine", crash)
    assert run() == (1, 2, 0, 0, 2)
    monkeypatch.setattr(optimize_corpus, "examine", examine)
    assert run("--resume") == (0, 2, 1, 1, 0)
    monkeypatch.setattr(optimize_corpus, "examine", crash)
    assert run("--resume") == (0, 2, 1, 1, 0)


@pytest.mark.parametrize("selection", ["--hopper", "--share=0"])
def test_a_selection_is_not_resumed_as_the_whole(run, monkeypatch, selection):
    monkeypatch.setattr(optimize_corpus, "examine", crash)
    assert run(selection) == (0, 0, 0, 0, 0)
    assert run("--resume") == (1, 2, 0, 0, 2)


def test_a_share_takes_each_kernel_with_that_chance(run, monkeypatch):
    monkeypatch.setattr(optimize_corpus, "examine", lambda module, kernel: (False, ""))
    taken = [run("--share=0.25", f"--seed={seed}")[1] for seed in range(40)]
    assert sum(taken) == pytest.approx(0.25 * 2 * 40, abs=8)
    assert {0, 1} <= set(taken)


def test_shards_divide_the_corpus_and_each_keeps_its_own_journal(run, monkeypatch):
    shards = [("--shard", shard, "2") for shard in "12"]
    results = [run(*shard) for shard in shards]
    assert sorted(results) == [(0, 1, 0, 0, 0), (0, 1, 1, 1, 0)]
    monkeypatch.setattr(optimize_corpus, "examine", crash)
    assert [run("--resume", *shard) for shard in shards] == results


@pytest.mark.parametrize("shard", ["0", "3"])
def test_a_shard_that_does_not_exist_is_refused(run, capsys, shard):
    with pytest.raises(SystemExit):
        run("--shard", shard, "2")
    assert "K must be from 1 to N" in capsys.readouterr().err
