"""The LaTeX table and the three usual figures of a paper."""

import csv
import functools
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sissr_jax as sj
from sissr_jax.reports import latex, plotting, spectral_figures
from sissr_jax.studies.closeups import View

SCENES = np.array([0.0, 3, 9, 4, 1, 6])
NET = "/home/net.py:Net"


def cells_of(page):
    lines = page.with_name("results.tex").read_text("utf-8").splitlines()
    return [line.removesuffix(r" \\").split(" & ") for line in lines if line.endswith(r"\\")]


@pytest.fixture
def ablation(made_up, store, tmp_path, monkeypatch):
    """Two seeds of an ablation over two fields, and one seed of a baseline. It draws nothing."""
    monkeypatch.setattr("sissr_jax.reports.page.pictures", lambda *_: [])
    cells = [(10, True, "mrae"), (11, False, "mrae"), (12, True, "sam")]
    for error, gate, loss in cells:
        for seed in (0, 1):
            settings = {"backbone": NET, "options.gate": gate, "train.loss": loss, "seed": seed}
            store(made_up(tmp_path / f"{error}-{seed}", error + SCENES + seed, settings))
    store(made_up(tmp_path / "plain", 20 + SCENES, {"method": "ssr"}))
    return tmp_path


def test_each_varied_field_has_a_column(ablation):
    page = sj.report(ablation, measures="mrae").page
    for name in ("results.csv", "estimates.csv"):
        with page.with_name(name).open(encoding="utf-8") as file:
            found = [(x["method"], x["options.gate"], x["loss"]) for x in csv.DictReader(file)]
        settings = [("False", "mrae"), ("True", "mrae"), ("True", "sam")]
        assert found == [("ssr", "", "mrae"), *(("sissr", *cell) for cell in settings)]
    header, *rows = cells_of(page)
    assert header[:4] == ["Method", "options.gate", "loss", r"MRAE (\%) $\downarrow$"]
    assert [row[0] for row in rows] == ["unet, ssr", *["Net, sissr"] * 3]


def test_the_table_has_the_users_labels_and_columns_and_marks_two_rows(ablation, sissr):
    labels = "Ours=Net", "R&D=a=unet/ssr", "λ=0=options.gate=false"
    options = (
        "--columns=name,Loss=train.loss,Error=mrae,psnr,seeds",
        *(f"--label={x}" for x in labels),
    )
    assert sissr("report", ablation, *options)[0] == 0
    assert cells_of(ablation / "report/report.html") == [
        ["Method", "Loss", "Error", r"PSNR (dB) $\uparrow$", "Seeds"],
        ["Ours", "mrae", r"\textbf{14.33} $\pm$ 0.71", r"\textbf{25.67} $\pm$ 0.71", "2"],
        ["Ours", "sam", r"16.33 $\pm$ 0.71", r"23.67 $\pm$ 0.71", "2"],
        [r"R\&D=a", "mrae", r"23.83\phantom{ $\pm$ 0.71}", r"16.17\phantom{ $\pm$ 0.71}", "1"],
        [
            r"$\lambda$=0",
            "mrae",
            r"\underline{15.33} $\pm$ 0.71",
            r"\underline{24.67} $\pm$ 0.71",
            "2",
        ],
    ]


def test_rows_with_one_label_are_told_apart(ablation):
    labels = {"Ours": "Net,gate=true", "Best": "Net,gate=true,loss=mrae", "Rest": "sissr"}
    page = sj.report(ablation, labels=labels, columns="name,mrae", uncertainty="none").page
    assert [row[0] for row in cells_of(page)[2:]] == ["Ours", "Best", "Rest"]
    page = sj.report(
        ablation, labels="Ours=gate=true", columns="name,mrae", uncertainty="none"
    ).page
    assert cells_of(page)[3:] == [
        ["Ours (loss=mrae)", r"\textbf{14.33}"],
        ["Ours (loss=sam)", "16.33"],
    ]


def test_scenarios_are_ranked_apart(ablation, made_up, store):
    for method, error in {"ssr": 30, "sissr": 30.001, "sissr_plus": 31}.items():
        store(made_up(ablation / method, error + SCENES, {"scenario": "real", "method": method}))
    page = sj.report(ablation, columns="scenario,mrae", uncertainty="none").page
    real = [score for scenario, score in cells_of(page) if scenario == "real"]
    assert real == [r"\textbf{33.83}", r"\textbf{33.83}", r"\underline{34.83}"]
    assert page.with_name("results.tex").read_text("utf-8").count(r"\midrule") == 2


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--label=Ours=Nett", "net.py:Net,sissr,options.gate=True"),
        ("--label=Net", "LABEL=ROW"),
        ("--columns=name,mare", "Did you mean 'mrae'"),
        ("--patch=1,2", "X,Y,SIZE"),
        ("--scene=z", "Choose from: a, b"),
    ],
)
def test_a_mistake_is_refused_and_writes_nothing(ablation, refusal, option, words):
    assert words in refusal("report", ablation, option)
    assert not (ablation / "report").exists()


def test_the_means_of_a_column_line_up():
    table = latex.tabular(["head"], [["1.0 ± 0.25"], ["2.0 †"], ["3.0 ± 10.25 †"]], "r")
    assert re.findall(r"\\phantom\{(.*)\}", table) == ["5 0", r" $\pm$ 10.25"]


@given(st.text(st.characters(codec="ascii", exclude_categories=["Cc"])))
def test_no_text_becomes_a_command_or_a_cell(text):
    line = latex.tabular(["head"], [[text]], "l").splitlines()[4].removesuffix(r" \\")
    rest = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[*]\}", "", line)
    assert not set(rest) & set("\\&%$#_{}~^<>|[*")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
def test_any_label_compiles(tmp_path):
    rows = [[r"\input{x} & 50% $#_~^<>|"], ["[1] \u03b1λωΔ \u00d7 é ± † ‡"], ["* ↓↑"]]
    rows.append(["".join(latex._SYMBOLS) + "² — “x”"])
    table = latex.tabular(["head"], rows, "l", {(1, 0): "textbf"}, ["A comment\nof two lines."])
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{start}\n{table}\\end{{document}}", "utf-8")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "a"], cwd=tmp_path, check=True
    )


@pytest.fixture
def drawn(monkeypatch):
    """Collects the arguments and the figure of each call that draws one of the three figures."""
    calls = {}

    def draw(original, *arguments):
        figure = original(*arguments)
        parts = [(ax.images[:], ax.lines[:]) for ax in figure.axes]
        calls.setdefault(original.__name__, []).append(parts)
        return figure

    for name in ("band_maps", "patch_spectra", "over_wavelength"):
        recording = functools.partial(draw, getattr(spectral_figures, name))
        monkeypatch.setattr(spectral_figures, name, recording)
    return calls


def test_the_figures_show_the_chosen_scene_bands_and_patch(trained, tiny, tmp_path, drawn, sissr):
    run, scenes = shutil.copytree(trained, tmp_path / "run"), sj.load_scenes(tiny(), "test")
    factors = np.linspace(1.0, 1.3, 31)
    for name, _, cube in scenes:
        scenes.save(tmp_path / "outside", name, cube * factors)
    name, image, cube = scenes[1]
    options = f"--scene={name.lower()}", "--bands=432,700", "--patch=15,4,3"
    status, _, err = sissr("report", run, f"--predictions=outside={tmp_path}/outside", *options)
    assert status == 0, err
    estimates = [sj.load_model(run).reconstruct(image), cube * factors]

    maps = [images[0] for images, _ in drawn["band_maps"][0] if images]
    expected = [x[..., i] for i in (3, 30) for x in (cube, *(abs(y - cube) for y in estimates))]
    np.testing.assert_allclose([image.get_array() for image in maps], expected, atol=1e-5)
    assert len({maps[i].get_clim() for i in (1, 2, 4, 5)}) == 1

    curves = [line.get_ydata() for line in drawn["patch_spectra"][0][1][1]]
    expected = [x[3:6, 14:17].mean(axis=(0, 1)) for x in (cube, *estimates)]
    np.testing.assert_allclose(curves, expected, atol=1e-5)

    everywhere, in_scene = ([lines for _, lines in call] for call in drawn["over_wavelength"])
    np.testing.assert_allclose(everywhere[0][1].get_ydata(), 100 * (factors - 1), atol=1e-3)
    rmse = np.sqrt(np.mean((estimates[0] - cube) ** 2, axis=(0, 1)))
    np.testing.assert_allclose(in_scene[1][0].get_ydata(), rmse, rtol=1e-4)

    pdfs = list((run / "report").glob("*.pdf"))
    assert {path.stem for path in pdfs} == {path.stem for path in (run / "report").glob("*.png")}
    for content in (path.read_bytes() for path in pdfs):
        width = float(re.search(rb"/MediaBox \[ 0 0 (\S+)", content)[1]) / 72
        assert round(width, 3) in (plotting.ONE_COLUMN, plotting.TWO_COLUMNS)
        assert b"/FontFile2" in content and b"/Type3" not in content


def test_a_scene_needs_its_folder_only_to_tell_it_apart():
    names = ["test/Beans", "test/jelly_beans", "a/cd", "b/cd"]
    assert [View(name).index_in(names) for name in ("beans", "B/cd")] == [0, 3]
    with pytest.raises(sj.InputError, match="'cd'"):
        View("cd").index_in(names)


def test_the_default_view_needs_only_the_stored_results(trained, tmp_path, drawn, monkeypatch):
    monkeypatch.setattr(plotting, "save", lambda figure, path: path.write_bytes(b"figure"))
    run = shutil.copytree(trained, tmp_path / "run")
    sj.report(run)
    for options, words in [({"bands": [900]}, "no band at 900"), ({"patch": [0, 9, 4]}, "outside")]:
        with pytest.raises(sj.InputError, match=words):
            sj.report(run, **options)
    shutil.rmtree(run / "checkpoints")
    assert "Not shown" not in sj.report(run).page.read_text("utf-8")
    assert [len(calls) for calls in drawn.values()] == [2, 2, 2]
