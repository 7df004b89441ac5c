import pytest

import sassmith
from sassmith.api.analysis import analyze

HOSTILE = "</script><img src=x onerror=alert(1)>{{ 7 * 7 }}<!--"
COUNT = 20_000


def row(page, pane, index):
    return page.locator(f'#{pane} .row[data-index="{index}"]')


def test_a_long_kernel_scrolls_and_links_its_panes(open_page, tmp_path):
    source = tmp_path / "long.cu"
    source.write_text("".join(f"x = step_{number}(x);\n" for number in range(1, COUNT // 10 + 2)))
    body = "".join(
        f"[B------:R-:W-:-:S01] FADD R{2 + n % 40}, R{2 + n % 40}, R0 ; .loc(1:{n // 10 + 1})\n"
        for n in range(COUNT)
    )
    end = "[B------:R-:W-:-:S05] @P0 BRA `(top) ;\n[B------:R-:W-:-:S05] EXIT ;"
    module = sassmith.parse(f'.target sm_90\n.file 1 "{source}"\n.kernel long\ntop:\n{body}{end}')
    page = open_page(analyze(module, threads=128, blocks_per_sm=1, source_dirs=[tmp_path]).to_html())

    page.evaluate("document.getElementById('sass').scrollTop = 1e9")
    row(page, "sass", COUNT - 1).hover()
    assert "x = step_2000(x);" in page.inner_text("#source .linked")
    assert "long.cu:2000" in page.inner_text("#detail")
    assert page.locator("#sass .row").count() < 100

    row(page, "source", 1998).hover()
    linked = page.locator("#sass .linked").evaluate_all("rows => rows.map(row => Number(row.dataset.index))")
    assert linked
    assert set(linked) <= set(range(COUNT - 20, COUNT - 10))

    for plot, near in (("#pressure", COUNT / 2), ("#timeline", COUNT * 5 / 8)):
        box = page.locator(plot).bounding_box()
        page.click(plot, position={"x": (box["width"] + 34) / 2, "y": box["height"] * 5 / 8})
        assert int(page.get_attribute("#sass .marked", "data-index")) == pytest.approx(near, abs=100)


def test_a_finding_leads_to_its_instructions_in_its_own_kernel(open_page, compile_case):
    page = open_page(analyze(sassmith.load(compile_case("waste", "sm_90", "-lineinfo"))).to_html())
    assert page.input_value("#kernel") == "spills"
    page.select_option("#kernel", "signed_divide")
    page.click("#findings button")
    marked = page.locator("#sass .marked .word").all_inner_texts()
    assert marked == ["SHF", "LEA"]
    assert "fabsf" in page.inner_text("#source .linked")
    colours = "c => new Set(c.getContext('2d').getImageData(0, 0, c.width, c.height).data).size"
    assert all(page.locator(plot).evaluate(colours) > 4 for plot in ("#pressure", "#timeline"))


def test_source_text_and_names_stay_text(open_page, tmp_path):
    source = tmp_path / "<b>x.cu"
    source.write_text(HOSTILE)
    text = f'.target sm_90\n.file 1 "{source}"\n.kernel "{HOSTILE}"\nMOV R0, R0 ; .loc(1:1)\nEXIT ;'
    module = sassmith.parse(text, "<i>y.sass")
    page = open_page(analyze(module, source_dirs=[tmp_path]).to_html())
    assert page.inner_text("#source .text") == page.inner_text("#kernel") == HOSTILE
    assert "<b>x.cu:1" in page.inner_text("#findings")
    assert (page.title(), page.locator("img").count()) == ("<i>y.sass - sassmith", 0)


def test_a_kernel_without_lines_shows_in_a_notebooks_frame(open_page):
    analysis = analyze(sassmith.parse(".target sm_90\n.kernel k\nEXIT ;"))
    frame = open_page(analysis._repr_html_()).frame_locator("iframe")
    assert "EXIT" in frame.locator("#sass").inner_text()
    assert frame.locator("#source-pane").is_hidden()
