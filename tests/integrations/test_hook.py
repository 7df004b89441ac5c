import functools
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import SassmithError, emulator, toolkit
from sassmith.api.optimization import with_variant
from sassmith.integrations import Hook
from sassmith.integrations.builds import identify
from sassmith.optimizer.winners import Variant, Winner, read_winners, save_winners

SOURCE = """
__constant__ float table[2] = {1, 2};
extern "C" __global__ void scale(float* x) { x[threadIdx.x] = x[threadIdx.x] * x[40] + 1.5f; }
extern "C" __global__ void other(float* x, int n) { *x = table[n]; }
"""
YIELDING = ["set_yields(every=1)"]


@functools.cache
def build(source=SOURCE, target="sm_90"):
    return toolkit.compile_source(source, target, ["-lineinfo"])


def code(cubin, kernel):
    return sassmith.load(cubin, kernel=kernel).kernels[0].instructions


@pytest.fixture
def edit(tmp_path, edit_dump):
    assert Hook(optimize=False, dump=tmp_path / "dumps")(build(), "a") == build()
    return edit_dump(tmp_path / "dumps", tmp_path / "edits")


def test_passes_change_only_the_chosen_kernels_and_keep_their_results():
    changed = Hook(passes=YIELDING, kernel="sca*")(build())
    assert code(changed, "scale") != code(build(), "scale")
    assert code(changed, "other") == code(build(), "other")
    assert changed == (
        sassmith.optimize(
            sassmith.load(build()), kernel="scale", passes=[sassmith.passes.set_yields(every=1)]
        ).to_cubin()
    )


def test_a_pattern_that_has_matched_nothing_is_named_once(capsys):
    hook = Hook(passes=YIELDING, kernel="elsewhere")
    assert hook(build(), "a") == hook(build(), "b") == build()
    assert capsys.readouterr().err.count("warning: no kernel matches elsewhere") == 1


def test_a_pass_that_changes_results_is_not_applied_and_the_user_is_told(capsys):
    def drop_stores(kernel):
        return replace(kernel, instructions=[i for i in kernel.instructions if "STG" not in i.operation.name])

    assert Hook(passes=[drop_stores], kernel="scale")(build(), "a") == build()
    assert "a(sm_90): warning: the passes were not applied to scale" in capsys.readouterr().err


def test_a_dump_assembles_to_what_was_built(tmp_path):
    changed = Hook(passes=YIELDING, dump=tmp_path)(build(), "dir/a b")
    (dump,) = tmp_path.iterdir()
    assert dump.name.startswith("dir_a_b.sm_90.")
    assert sassmith.load(dump).to_cubin() == changed


def test_an_edit_is_used_as_written_however_it_is_named_and_saved(edit):
    expected = sassmith.load(edit).to_cubin()
    saved = b"\xef\xbb\xbf" + f"// für mich\n{edit.read_text()}".replace("\n", "\r\n").encode()
    edit.unlink()
    edit.with_name("mine.SASS").write_bytes(saved)
    edit.with_name(".#mine.sass").symlink_to("an editor's lock")
    assert Hook(passes=YIELDING, edits=edit.parent)(build(), "a") == expected != build()


def test_an_edit_outlives_a_comment(edit):
    assert ", 2.5 ;" in sassmith.load(Hook(edits=edit.parent)(build("// new\n" + SOURCE), "a")).to_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [("x[40]", "x[41]"), ("void scale", "void gone"), ("void scale", "void __launch_bounds__(64) scale")],
)
def test_an_edit_of_an_older_build_is_refused(edit, old, new):
    with pytest.raises(
        SassmithError, match=f"{edit.name}: error: this edit was made from an older build of a"
    ):
        Hook(edits=edit.parent)(build(SOURCE.replace(old, new)), "a")


OTHER = SOURCE.replace("table[n]", "table[n] + 1")
DIVIDING = """__constant__ float table[2] = {1, 2}; __device__ float sum;
extern "C" __global__ void scale(float* x) {
    x[0] = x[1] / table[1] * sum + 1.5f;
}
"""


def results(cubin, kernel="scale"):
    values = np.full(64, 3, np.float32)
    emulator.load(cubin).kernel(kernel).launch(values, *[np.int32(1)] * (kernel == "other"), grid=1, block=1)
    return values[0]


def edit_of(source, folder, edit_dump):
    Hook(optimize=False, dump=folder / "dumps")(build(source), "a")
    return edit_dump(folder / "dumps", folder / "edits")


def test_an_edit_outlives_changes_to_other_kernels_which_are_built_as_usual(edit):
    cubin = Hook(passes=YIELDING, edits=edit.parent)(build(OTHER.replace("{1, 2}", "{1, 7}")), "a")
    assert (results(cubin), results(cubin, "other")) == (3 * 3 + 2.5, 7 + 1)
    assert all(each.control.yields for each in code(cubin, "other"))
    assert not all(each.control.yields for each in code(cubin, "scale"))


def test_a_kernel_that_was_optimised_before_its_dump_does_not_count_as_edited(tmp_path, edit_dump):
    Hook(passes=YIELDING, dump=tmp_path / "dumps")(build(), "a")
    edit = edit_dump(tmp_path / "dumps", tmp_path / "edits")
    assert results(Hook(edits=edit.parent)(build(OTHER), "a"), "other") == 2 + 1


@pytest.mark.parametrize("source", [SOURCE, OTHER])
def test_a_dump_of_an_edit_is_an_edit(edit, tmp_path, source):
    Hook(optimize=False, edits=edit.parent, dump=tmp_path / "again")(build(source), "a")
    cubin = Hook(optimize=False, edits=tmp_path / "again")(build(OTHER.replace("+ 1;", "+ 2;")), "a")
    assert (results(cubin), results(cubin, "other")) == (3 * 3 + 2.5, 2 + 2)


def test_an_edit_takes_the_subroutine_names_and_line_numbers_of_the_new_build(tmp_path, edit_dump):
    edit = edit_of(DIVIDING, tmp_path, edit_dump)
    added = 'extern "C" __global__ void more(float* x) { *x /= x[1]; }\n'
    plain = build(added + DIVIDING + added.replace("more", "last"))
    cubin = Hook(optimize=False, edits=edit.parent)(plain, "a")
    assert sassmith.load(cubin).to_text() == sassmith.load(plain).to_text().replace(", 1.5 ;", ", 2.5 ;")


def test_an_edit_follows_a_constant_that_moves_but_not_one_that_changes_its_size(tmp_path, edit_dump):
    source = SOURCE.replace("{1, 2};", "{1, 2}, more[2] = {3, 4};").replace("table[n]", "table[n] + more[n]")
    edit = edit_of(source, tmp_path, edit_dump)
    edit.write_text(re.sub(r", 2.5 ;", ", c[0x3][0x8] ;", edit.read_text()))
    hook = Hook(optimize=False, edits=edit.parent)
    assert results(hook(build(source.replace("{3, 4}", "{5, 4}")), "a")) == 3 * 3 + 5
    assert results(hook(build(source.replace("table[2]", "table[4]")), "a")) == 3 * 3 + 3
    with pytest.raises(
        SassmithError, match="it changes scale, which reads more, and that has moved or changed"
    ):
        hook(build(source.replace("more[2]", "more[4]")), "a")


def test_an_edit_outlives_variables_that_are_added_before_its_own(tmp_path, edit_dump):
    edit = edit_of(DIVIDING, tmp_path, edit_dump)
    added = '__constant__ float k[3]; __device__ float v; extern "C" __global__ void more() { v = k[1]; }\n'
    plain = build(added + DIVIDING)
    expected = sassmith.load(plain, kernel="scale").to_text().replace(", 1.5 ;", ", 2.5 ;")
    assert {"c[0x3][0x10]", "c[0x4][0x8]"} <= set(re.findall(r"c\[0x[34]\]\[\w+\]", expected))
    cubin = Hook(optimize=False, edits=edit.parent)(plain, "a")
    assert sassmith.load(cubin, kernel="scale").to_text() == expected


def test_an_edit_that_indexes_a_bank_is_refused_when_anything_in_it_moves(tmp_path, edit_dump):
    edit = edit_of(DIVIDING, tmp_path, edit_dump)
    edit.write_text(
        re.sub(r"U?LDC U?R\d+, c\[0x3\]\[0x4\]", "LDC R20, c[0x3][R1]", edit.read_text(), count=1)
    )
    with pytest.raises(SassmithError, match="which reads table, and that has moved"):
        Hook(optimize=False, edits=edit.parent)(build("__constant__ float k[3];" + DIVIDING), "a")


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("0000803f 00000040", "0000803f 00004040", "it changes constants or variables"),
        (r"// sassmith (kernel|data).*", "", "older build of a for sm_90: the source, its options"),
        (r"\[B[-0-5]+(?=.*, 2.5 ;)", "[B------", "scoreboard"),
        (r"(\.kernel scale\n)", r"\1.param u32 extra\n", "the host passes|outside"),
        (r"(\.kernel other\n)", r"\1.shared 64\n", "it changes other, whose source"),
    ],
)
def test_an_edit_that_cannot_be_carried_over_is_refused(edit, pattern, replacement, message):
    edit.write_text(re.sub(pattern, replacement, edit.read_text()))
    with pytest.raises(SassmithError, match=message):
        Hook(edits=edit.parent)(build(OTHER), "a")


def test_a_source_that_is_built_in_two_ways_keeps_the_edit_of_each(edit, tmp_path):
    second = SOURCE.replace("x[40]", "2 * x[41]")
    Hook(optimize=False, dump=edit.parent)(build(second), "a")
    hook = Hook(optimize=False, edits=edit.parent)
    assert results(hook(build(OTHER), "a")) == 3 * 3 + 2.5
    assert results(hook(build(second.replace("table[n]", "1")), "a")) == 3 * 6 + 1.5


def test_an_edit_for_another_variant_of_the_target_is_refused(edit):
    with pytest.raises(SassmithError, match="made for sm_90, and a is being built for sm_90a"):
        Hook(edits=edit.parent)(build(target="sm_90a"), "a")


def test_an_edit_follows_a_renamed_source_until_that_changes(edit):
    assert Hook(edits=edit.parent)(build(), "b") == sassmith.load(edit).to_cubin()
    with pytest.raises(SassmithError, match="made from a, and b has other code for its kernels"):
        Hook(edits=edit.parent)(build(SOURCE.replace("x[40]", "x[41]")), "b")


@pytest.mark.parametrize(
    ("kernel", "launch"),
    [
        ("namespace { __global__ void k(float* x) %s }", "k"),
        ("template <int> __global__ void k(float* x) %s", "k<1>"),
    ],
)
def test_another_source_may_have_its_own_copy_of_an_edited_kernel(tmp_path, capsys, kernel, launch):
    def cubin(name, constant):
        body = f"{{ *x = {constant}; }}"
        (tmp_path / name).write_text(f"{kernel % body}\nvoid start() {{ {launch}<<<1, 1>>>(0); }}")
        return toolkit.compile_file(tmp_path / name, "sm_90")

    Hook(optimize=False, dump=tmp_path / "edits")(cubin("a.cu", 1), "a")
    other = cubin("b.cu", 2)
    assert Hook(optimize=False, edits=tmp_path / "edits")(other, "b") == other
    assert "not applied to b for sm_90, which has its own copy of" in capsys.readouterr().err


def test_the_checkers_warnings_on_an_edit_are_shown(edit, capsys):
    edit.write_text(re.sub(r"R\d+, 2.5 ;", "R1, 2.5 ;", re.sub(r".*LDC R1,.*\n", "", edit.read_text())))
    (warning,) = (each for each in sassmith.check(sassmith.load(edit)) if each.severity == "warning")
    Hook(edits=edit.parent)(build(), "a")
    assert str(warning) in capsys.readouterr().err


def test_another_source_of_the_same_name_is_built_with_a_warning(edit, capsys):
    cubin = build('extern "C" __global__ void third() {}')
    assert Hook(optimize=False, edits=edit.parent)(cubin, "a") == cubin
    assert "this edit is not applied" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"// sassmith build.*", "", "no `// sassmith build:` line"),
        (r"\[B[-0-5]+:", "[B------:", "scoreboard"),
        (r"\bother\b(?!=)", "renamed", "it lacks other"),
        (r"\.kernel other", ".function other", "it lacks other"),
        (r"(\.kernel other\n)", r"\1.param u32 extra\n", r"\.sass: error: the host passes"),
        (r"\btable\b", "renamed", r"\.sass: error: the host may use table"),
        (r"FFMA", "FFMB", r"\.sass:\d+:\d+: error"),
    ],
)
def test_a_faulty_edit_is_refused(edit, pattern, replacement, message):
    edit.write_text(re.sub(pattern, replacement, edit.read_text()))
    with pytest.raises(SassmithError, match=message):
        Hook(edits=edit.parent)(build(), "a")


def test_two_edits_of_one_build_are_refused(edit):
    edit.with_name("copy.sass").write_text(edit.read_text())
    with pytest.raises(SassmithError, match="replaces the same code"):
        Hook(edits=edit.parent)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edits": "missing"}, "missing: error: cannot read the edits"),
        ({"tuned": "missing"}, "missing: error: cannot read"),
        ({"passes": ["missing.py"]}, "missing.py: error: cannot read"),
        ({"passes": ["nonsense"]}, "there is no pass"),
        ({"passes": YIELDING[0]}, "passes is a list"),
        ({"passes": YIELDING, "optimize": False}, "cannot be off"),
        ({"dump": "same", "edits": "./same"}, "would overwrite the edits"),
    ],
)
def test_wrong_settings_are_refused_at_once(settings, message):
    with pytest.raises(SassmithError, match=message):
        Hook(**settings)


def test_the_hooks_import_where_there_is_no_fcntl(run):
    modules = "sassmith.integrations.nvcc, sassmith.integrations.triton"
    run(sys.executable, "-c", f"import sys; sys.modules['fcntl'] = None; import {modules}")


def test_one_variable_turns_it_off(monkeypatch, tmp_path):
    monkeypatch.setenv("SASSMITH_DISABLE", "1")
    assert Hook(passes=YIELDING, dump=tmp_path, edits="missing")(build()) == build()
    assert not any(tmp_path.iterdir())


def test_the_key_follows_all_that_decides_the_code(edit, tmp_path):
    user_pass, tuned = tmp_path / "mine.py", tmp_path / "tuned.json"
    user_pass.write_text("def transform(kernel): return kernel")
    save_winners(tuned, {"0": Winner("scale", "sm_90", None, 1)})
    settings = [{}, {"optimize": False}, {"kernel": "scale"}, {"passes": YIELDING}]
    settings += [{"passes": [str(user_pass)]}, {"edits": edit.parent}, {"tuned": tuned}]
    keys = [Hook(**each)._key for each in settings]
    assert keys == [Hook(**each)._key for each in settings]

    user_pass.write_text("def transform(k): return k")
    edit.write_text(edit.read_text().replace("2.5", "3.5"))
    save_winners(tuned, {"0": Winner("scale", "sm_90", Variant(32, 64), 1.1)})
    keys += [Hook(**each)._key for each in settings[-3:]]
    keys += [Hook(**each)._key for each in 2 * [{"dump": tmp_path}, {"passes": [lambda kernel: kernel]}]]
    assert len(set(keys)) == len(keys)


def test_a_winner_is_built_again_for_its_own_build_only(tmp_path):
    tuned, variant = tmp_path / "new" / "tuned.json", Variant(128, 64, hiding=1, yields_every=2)
    save_winners(tuned, {identify(build(), "").digest: Winner("scale", "sm_90", variant, 1.1)})
    save_winners(tuned, {"0": Winner("third", "sm_90", None, 1)})
    hook = Hook(optimize=False, tuned=tuned)
    assert hook(build()) == with_variant(sassmith.load(build()), "scale", variant).to_cubin() != build()
    newer = build(SOURCE.replace("x[40]", "x[41]"))
    assert hook(newer) == newer


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"format": 2, "winners": {}}',
        json.dumps({"format": 1, "winners": {"0": {"variant": {"threads": "many", "max_registers": 32}}}}),
    ],
)
def test_another_file_is_neither_read_as_winners_nor_overwritten(tmp_path, content):
    path = tmp_path / "tuned.json"
    path.write_text(content)
    for action in (read_winners, lambda path: save_winners(path, {"0": Winner("k", "sm_90", None, 1)})):
        with pytest.raises(SassmithError, match="not a file that `tune` wrote"):
            action(path)
    assert path.read_text() == content


@pytest.mark.gpu
def test_the_recipe_for_nvrtc_and_cupy(tmp_path, monkeypatch, edit_dump):
    cupy = pytest.importorskip("cupy")
    page = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text()
    recipe = {}
    exec(re.search(r"## NVRTC and CuPy.*?```python\n(.*?)```", page, re.DOTALL)[1], recipe)
    numbers = np.random.default_rng(0).random(64, np.float32)

    def results(kernel):
        x = cupy.asarray(numbers)
        kernel((1,), (32,), (x,))
        return x.get()[:32]

    def through(**settings):
        return results(recipe["raw_kernel"](SOURCE, "scale", Hook(**settings)))

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "cupy"))
    plain = results(cupy.RawKernel(SOURCE, "scale"))
    assert through(passes=YIELDING, dump=tmp_path / "dumps").tobytes() == plain.tobytes()
    edit_dump(tmp_path / "dumps", tmp_path / "edits")
    np.testing.assert_allclose(through(edits=tmp_path / "edits"), plain + 1, rtol=1e-6)
