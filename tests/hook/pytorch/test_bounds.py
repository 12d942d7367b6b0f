"""What a watch keeps does not grow with the length of the run."""

import gc

import pytest

from tests.hook.pytorch.harness import F, ramp, sync, torch, verdicts, watched

pytestmark = pytest.mark.xla


@pytest.mark.parametrize("every", [None, 5])
def test_no_objects_pile_up(every, monkeypatch):
    monkeypatch.setattr("lazyir.oracle.schedule._ALLOWANCE", 0)
    monkeypatch.setattr("lazyir.oracle.history._MOST_REPEATS", 8)
    model, counts = torch.nn.Linear(4, 2).to("xla"), []
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)

    def program():
        for number in range(122):
            optimizer.zero_grad()
            loss = model(torch.randn(3, 4).to("xla")).square().mean() * (1 + 1 / (2 + number))
            loss.backward()
            optimizer.step()
            sync()
            loss.item()
            if number in (21, 121):
                gc.collect()
                counts.append(len(gc.get_objects()))

    assert verdicts(watched(program, every=every)) == []
    assert counts[1] - counts[0] < 50


def test_a_stale_executable_is_found_after_more_graphs_than_are_kept(monkeypatch):
    monkeypatch.setattr("lazyir.oracle.history._MOST_KNOWN", 4)
    monkeypatch.setattr("lazyir.oracle.history._MOST_TEXTS", 2)

    def program():
        for width in range(41, 46):
            ramp(width).neg().cpu()
        x = ramp(47).neg().cpu().to("xla")
        for alpha in (3.0, 2.0):
            F.celu(x, alpha).cpu()  # here

    report = watched(program)
    assert verdicts(report) == [("stale-executable", "here", "cache")]
    assert any("only the first 2 distinct graphs are kept" in entry.reason for entry in report.unchecked)
