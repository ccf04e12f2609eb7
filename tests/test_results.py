"""What Python and a notebook show of cases, runs, results and schedules."""

import base64
import io
from xml.etree import ElementTree

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image

import paceline

NAME = "<img src=x> & $a$ <b>"
CELLS = {
    "case": f"import paceline; case = paceline.flow.load_case(name={NAME!r}, cells=(8, 8), frames=3); case",
    "run": "result = paceline.flow.simulate(case, store='a.zarr', device='cpu')",
    "quiet run": "paceline.flow.simulate(case, device='cpu', progress=False);",
    "result": "result",
    "result's case": "result.case",
    "summary": "paceline.show(result)",
    "figure": "paceline.plot(result, 'schlieren')",
    "animation": "paceline.plot(result, 'animation')",
    "schedule": "paceline.open_schedule('a.zarr')",
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """Each cell's outputs from a real kernel, and all the HTML that was drawn over an earlier output."""
    redrawn = []

    class Listening(NotebookClient):
        def process_message(self, msg, cell, cell_index):
            if msg["msg_type"] == "update_display_data":
                redrawn.append(msg["content"]["data"]["text/html"])
            return super().process_message(msg, cell, cell_index)

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS.values()])
    Listening(notebook, resources={"metadata": {"path": tmp_path_factory.mktemp("notebook")}}).execute()
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}, redrawn


def rows_of(markup):
    return dict(["".join(cell.itertext()) for cell in row] for row in ElementTree.fromstring(markup))


def test_a_case_is_a_table_in_which_a_name_stays_text(kernel):
    rows = rows_of(kernel[0]["case"][0].data["text/html"])
    assert (rows["name"], rows["cells"]) == (f'"{NAME}"', "[8, 8]")
    assert "viscosity = 0.00075" in rows["gas"]


def test_a_named_table_of_a_case_has_a_row_of_its_own():
    rows = rows_of(paceline.ecg.load_case(regions={NAME: {"walls": ["rv"]}})._repr_html_())
    assert rows[f"regions.{NAME}"].startswith('{ walls = ["rv"], ischaemia = 0.0')
    assert "anatomy" not in rows


def test_progress_is_one_bar_that_is_gone_at_the_end(kernel):
    outputs, redrawn = kernel
    assert [output.data["text/html"] for output in outputs["run"]] == [""]
    assert any(markup.startswith("<progress value=") for markup in redrawn)
    assert outputs["quiet run"] == []


def test_a_result_folds_its_case_away(kernel, sinus):
    outputs, _ = kernel
    assert "viscosity" not in outputs["result"][0].data["text/html"]
    assert "av_node" not in sinus._repr_html_()
    assert rows_of(outputs["result's case"][0].data["text/html"]) == rows_of(
        outputs["case"][0].data["text/html"]
    )


def test_a_summary_keeps_a_name_as_text(kernel):
    assert kernel[0]["summary"][0].text.split(maxsplit=1)[1].startswith(NAME)


@pytest.mark.parametrize(
    ("cell", "kind", "frames"), [("figure", "png", 1), ("animation", "gif", 3), ("schedule", "png", 1)]
)
def test_pictures_appear_without_pyplot(kernel, cell, kind, frames):
    (output,) = kernel[0][cell]
    image = Image.open(io.BytesIO(base64.b64decode(output.data[f"image/{kind}"])))
    assert (image.format.lower(), image.n_frames) == (kind, frames)


def test_a_schedule_is_also_its_report(kernel):
    assert "times the lower bound" in kernel[0]["schedule"][0].data["text/plain"]


def test_what_cannot_be_drawn_is_refused_with_a_remedy(sinus):
    with pytest.raises(paceline.InputError, match="did you mean activation"):
        paceline.plot(sinus, "activate")
    for other in ("sinus.zarr", sinus.ecg, sinus.drop_attrs()):
        with pytest.raises(paceline.InputError, match=r"paceline\.open"):
            paceline.plot(other)


def test_measurements_do_not_depend_on_the_order_of_the_leads(sinus, capsys):
    paceline.show(sinus)
    usual = capsys.readouterr().out
    paceline.show(sinus.isel(lead=slice(None, None, -1)))
    assert capsys.readouterr().out == usual


def test_an_anatomy_has_no_summary():
    with pytest.raises(paceline.InputError, match="only a finished run"):
        paceline.show(paceline.ecg.anatomy_of())
