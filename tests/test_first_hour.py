"""What a new user runs first: their corpus, the notebooks, and every command in the manual.

They are in one file so that they share compiled programs and finished runs.
"""

import os
import re
import shlex
from pathlib import Path

import nbformat
import pytest
import rehearsing
import soundfile

import jaffect
from jaffect import storage
from jaffect.data.corpora import catalogue
from jaffect.tasks import settings
from jaffect.tasks import workdir as workdirs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"(<!-- needs: [^\n]+ -->\n+)?^```(sh|bash|python)\n(.*?)^```", re.M | re.S)
# Commands that cannot run here, each with the file that does run it, and the words it has there.
ELSEWHERE = {
    r"tools/(setup|test)\.sh": (".ci/run", "tools/test.sh"),
    r"(tools/demo\.sh|jaffect demo)": ("tests/test_launch.py", '"demo"'),
    r"tools/benchmark": ("tests/test_benchmark.py", "tools/benchmark"),
    r"jaffect .*--coordinator": ("tests/host.py", "join_hosts"),
    r"jaffect .*--model=emodb-whisper": ("tests/test_whisper.py", "--model=emodb-whisper"),
}
FINISHED = {}
pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture
def folder(tmp_path, tmp_path_factory):
    for path in rehearsing.inputs(tmp_path_factory).iterdir():
        (tmp_path / path.name).symlink_to(path)
    return tmp_path


@pytest.mark.parametrize(
    ("config", "corpora"),
    [
        ("ser_blstm", ["IEMOCAP"]),
        ("ser_blstm", ["CREMA-D"]),
        ("avd_mtl", ["MSP-Podcast"]),
        ("avd_mtl", ["MSP-IMPROV"]),
        ("au_cnn", ["DISFA"]),
        ("au_cnn", ["BP4D"]),
        ("au_cnn", ["CK+"]),
        ("lstm_lm", ["Fisher"]),
        ("lstm_lm", ["DAIC-WOZ"]),
        ("lstm_lm", ["SEMAINE"]),
        ("lstm_lm", ["CMU-MOSI"]),
        ("ima_digits", ["mnist", "TIDIGITS", "TI46"]),
        ("glottal_dictionary", ["CMU ARCTIC"]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[-1],
)
def test_a_corpus_trains_its_task_as_it_lies(folder, config, corpora):
    data = [folder / "data" / name for name in corpora]
    words = [f"--config={config}", *(f"--data={path}" for path in data), *rehearsing.flags(config)]
    assert rehearsing.run("train", "--quick", f"--workdir={folder}/run", *words) == 0
    assert "published)" in (folder / "run/report.html").read_text(encoding="utf-8")
    quick = settings.resolve(config, True, rehearsing.tiny(config))
    assert storage.read_json(folder / "run/splits.json") == jaffect.inspect(data, quick).folds


@pytest.mark.parametrize(
    ("name", "parameters", "shown"),
    [
        ("speech_emotion", {"DATA": "corpus.csv"}, ["<iframe", "<audio", "<table"]),
        ("glottal_flow", {}, ["<audio", "image/png", "<table"]),
        ("ima", {"DATA": ["data/mnist", "data/FSDD"]}, ["<iframe", "image/png"]),
        ("affect_lm", {"DATA": "chat.csv"}, ["<iframe", "<table"]),
    ],
)
def test_a_notebook_runs_and_shows_its_results(folder, monkeypatch, name, parameters, shown):
    import matplotlib.pyplot as plt
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output
    from traitlets.config import Config

    nbformat.validate(book := nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4))
    monkeypatch.setenv("IPYTHONDIR", str(folder))
    shell, outputs = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False})), []

    def show():
        plt.savefig(folder / "figure.png")
        plt.close("all")
        outputs.append("image/png")

    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", show)
    monkeypatch.setattr(shell, "run_line_magic", lambda *_: pytest.fail("it would install again"))
    monkeypatch.setattr(shell.display_formatter, "active_types", ["text/plain", "text/html"])
    try:
        with rehearsing.shrunk(monkeypatch, folder, FINISHED), capture_output() as captured:
            for cell in (cell for cell in book.cells if cell.cell_type == "code"):
                (done := shell.run_cell(cell.source)).raise_error()
                outputs.append(shell.display_formatter.format(done.result)[0].get("text/html", ""))
                if "parameters" in cell.metadata.get("tags", []):
                    shell.push(parameters)
    finally:
        shell.cleanup()
        InteractiveShell.clear_instance()
    outputs += [output.data.get("text/html", "") for output in captured.outputs]
    assert [part for part in shown if part not in "".join(outputs)] == []


def _is_read_later(workdir, rest):
    """Whether the page uses this run before it names the folder for another."""
    use = re.search(rf"(--workdir=|workdir=\")?(?<![\w/.-]){re.escape(workdir)}(?![\w.-])", rest)
    return bool(use) and not use[1]


def _command(line, needs, rest):
    words = shlex.split(line, comments=True)
    if words[:1] == ["jaffect"]:
        flags = rehearsing.parse(*words[1:])
        if getattr(flags, "config", None) and not flags.config.endswith(".py"):
            settings.resolve(flags.config, False, flags.overrides)
    for pattern, (file, evidence) in ELSEWHERE.items():
        if re.match(pattern, line):
            assert evidence in (ROOT / file).read_text()
            return
    if needs or not words:
        return
    assert words[0] == "jaffect", "no test runs this; add it to ELSEWHERE or mark what it needs"
    everything = os.environ.get("JAFFECT_TEST_EVERYTHING")
    if words[1] == "train" and not everything and not _is_read_later(flags.workdir, rest):
        with workdirs.rehearsal() as folds:
            rehearsing.run(*words[1:])
        assert folds
    else:
        assert rehearsing.run(*words[1:]) == 0


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.stem, marks=[pytest.mark.slow] * (p.stem == "ima")) for p in PAGES],
)
def test_the_commands_of_a_page_work(folder, monkeypatch, page):
    """A `train` whose result the page never reads stops after all its checks of the data.

    With JAFFECT_TEST_EVERYTHING=1 those train too. Of a block under `<!-- needs: ... -->`, only the
    flags and settings, or the syntax, are checked.
    """
    monkeypatch.setattr(catalogue, "_KNOWN", known := list(catalogue.known()))
    monkeypatch.setattr(catalogue, "known", lambda: known)
    samples = soundfile.read(folder / "clip.wav")[0]
    fences, names = FENCE.findall(page.read_text(encoding="utf-8")), {"samples": samples}
    names["jaffect"] = jaffect
    steps = [
        (needs, language, step)
        for needs, language, code in fences
        for step in ([code] if language == "python" else code.replace("\\\n", " ").splitlines())
    ]
    with rehearsing.shrunk(monkeypatch, folder, FINISHED):
        for i, (needs, language, step) in enumerate(steps):
            print(f"{page.name}: {step}")
            if language != "python":
                _command(step, needs, "\n".join(s for n, _, s in steps[i + 1 :] if not n))
            elif (code := compile(step, page.name, "exec")) and not needs:
                exec(code, names)
