"""`%%lazyir`, in a real kernel."""

import os

import nbformat
import pytest
from nbclient import NotebookClient

from tests.graphs import ROOT

CELLS = {
    "load": "%load_ext lazyir",
    "wrong": """%%lazyir
import torch, torch.nn.functional as F, torch_xla
x = torch.full((3,), -3.0).to("xla").requires_grad_()
F.elu(x).sum().backward()
6 * 7""",
    "report": "[(finding.rule, finding.source.line) for finding in lazyir_report.findings]",
    "drawn": "lazyir_report",
    "ignored": "%%lazyir --ignore wrong-gradient\nF.elu(x).sum().backward()",
    "raises": "%%lazyir\n(x * 2).sum().item()\nraise KeyError('mine')",
    "misspelt": "%%lazyir --ignore no-such-rule\npass",
    "show": "import lazyir\nlazyir.show(x.tanh())",
}


@pytest.mark.xla
def test_cells_are_watched(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS.values()])
    client = NotebookClient(notebook, timeout=300, allow_errors=True, resources={"metadata": {"path": tmp_path}})
    client.execute(env=os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(tmp_path)})
    shown = {name: str(cell.outputs) for name, cell in zip(CELLS, notebook.cells, strict=True)}
    assert "error[wrong-gradient]" in shown["wrong"]
    assert "line 3: F.elu(x).sum().backward()" in shown["wrong"]
    assert shown["wrong"].count("'42'") == 1
    assert "[('wrong-gradient', 3)]" in shown["report"]
    assert "No error or warning" in shown["ignored"]
    assert "mine" in shown["raises"]
    assert "coverage" in shown["raises"]
    assert "the cell failed" in shown["raises"]
    assert "text/html" in shown["drawn"]
    assert "no-such-rule" in shown["misspelt"]
    assert "tanh" in notebook.cells[-1].outputs[-1].data["text/html"]
