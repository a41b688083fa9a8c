import hashlib
import json

from pydantic import TypeAdapter

from broker.protocol import events as e
from broker.state.reducer import fold
from broker.state.session import EPOCH, State
from broker.store.sessions import snapshots
from tests.release.releases import HERE

DIGESTS = {"8": "03590a76e8ef7d9b"}


def shape(schema):
    """A JSON schema without the names of its classes and their descriptions."""
    definitions = schema.pop("$defs")

    def plain(node):
        if isinstance(node, list):
            return [plain(each) for each in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return plain(definitions[node["$ref"].rpartition("/")[2]])
        words = [key for key in ("title", "description") if isinstance(node.get(key), str)]
        return {key: plain(value) for key, value in node.items() if key not in words}

    return plain(schema)


def states_of_a_released_log():
    state = State("s")
    for line in (HERE / "0.1.0" / "export.jsonl").read_text().splitlines():
        frame = json.loads(line)
        if "seq" in frame:
            state = fold(state, [e.LogEntry(frame["seq"], EPOCH, e.STORED[frame["type"]](**frame["data"]))])
            yield state


def test_the_version_changes_with_the_shape_of_the_state_and_with_what_the_reducer_computes():
    adapter = TypeAdapter(State)
    states = [adapter.dump_python(state, mode="json") for state in states_of_a_released_log()]
    for turn in filter(None, (state["turn"] for state in states)):
        turn["started"].sort()
    digest = hashlib.sha256(json.dumps([shape(adapter.json_schema()), states]).encode()).hexdigest()[:16]
    assert len(states) > 40
    assert DIGESTS.get(snapshots.VERSION) == digest, f"Raise snapshots.VERSION, and list {digest} for it here."
