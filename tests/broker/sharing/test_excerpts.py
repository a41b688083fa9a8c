from datetime import UTC, datetime

from broker.protocol import events as e
from broker.protocol.blocks import ToolCall
from broker.sharing.excerpts import GuestExcerpt
from broker.state.folder import SessionFolder
from tools.base.result import Result
from tools.cells.cell import Cell, CellStep


def test_a_guest_gets_a_cells_steps_but_not_what_they_type(tmp_path):
    steps = [CellStep("click", {"ref": "e1"}, Result("")), CellStep("type", {"text": "TYPED"}, Result(""))]
    calls = (
        ToolCall(id="a", name="browser", arguments={"action": "exec", "code": "type(text='TYPED')"}),
        ToolCall(id="b", name="browser", arguments={"action": "exec", "code": "click(target_text='Next')"}),
        ToolCall(id="c", name="desktop", arguments={}, malformed='{"action": "type", "text": "TYPED'),
    )
    events = (
        e.AssistantMessage(blocks=calls, stop="tool_calls", model="m"),
        e.ToolResult(call="a", asked_in=1, text="", details=Cell("browser", steps).result().details),
    )
    excerpt = GuestExcerpt(SessionFolder(tmp_path, "abc"))
    seen = str([excerpt.of(e.LogEntry(1, datetime.now(UTC), event)).event for event in events])
    assert "TYPED" not in seen and all(part in seen for part in ("click(ref='e1')", "type([hidden])", "Next"))
