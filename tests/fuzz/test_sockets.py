import json

from tests.support.fuzz import SCALE, assert_showable, damage, damage_bytes, rounds

# No `shell`, which would run what is generated, and no `go`, which would visit it.
COMMANDS = [
    *({"type": type, "text": "Say **this**", "attachments": []} for type in ("prompt", "steer", "follow_up")),
    *({"type": type} for type in ("abort", "pause", "resume", "retry", "compact", "mark_seen")),
    *(
        {"type": type, "message": "1", "text": "Else"}
        for type in ("edit_message", "withdraw_message", "release_message")
    ),
    *({"type": type, "screen": "browser"} for type in ("take_over", "hand_back")),
    {"type": "answer", "question": "q", "value": "allow", "remember": "session", "rule": "Bash(ls:*)"},
    {"type": "configure", "model": "openai-completions/m", "thinking": "low", "mode": "ask"},
    {"type": "stop_job", "job": "j"},
    {"type": "rewind", "seq": 3, "files": False, "resend": True, "text": "Again"},
    {"type": "revert", "seq": 3, "path": "a.txt"},
]
INPUTS = [
    {"type": "shown"},
    *({"type": "pointer", "action": action, "x": 5, "y": 7.5, "clicks": 2} for action in ("move", "down", "up")),
    {"type": "wheel", "x": 1, "y": 2, "dx": 0, "dy": 90},
    *({"type": "key", "key": key, "modifiers": ["Shift"]} for key in ("a", "Enter")),
    {"type": "text", "text": "Typed"},
    {"type": "choose", "pane": "1"},
    {"type": "reply", "accept": True, "text": "Yes"},
]


def frame(chance, message):
    text = json.dumps(damage(chance, message) if chance.random() < 0.7 else message)
    return damage_bytes(chance, text.encode()) if chance.random() < 0.1 else text


def test_each_damaged_command_gets_one_answer_and_breaks_no_page(app):
    for chance in rounds(1):
        session = app.session()
        tab = session.tab(html=True)
        for number in range(120):
            tab.socket.send(sent := frame(chance, {"id": str(number), **chance.choice(COMMANDS)}))
            while (answer := json.loads(tab.socket.recv(60)))["type"] not in ("ack", "error"):
                pass
            assert answer["data"].get("code") != "internal", sent
        assert_showable(session)
        assert app.http.delete(session.path).is_success


def test_damaged_input_leaves_a_live_view_open(app):
    session = app.session()
    session.send("take_over", screen="browser")
    view = app.tab(path=f"{session.path}/screens/browser")
    if SCALE > 1:
        view.socket.send(json.dumps({"type": "go", "to": app.provider.base_url("openai-completions")}))
        while not view.until("scene")["data"]["panes"]:
            pass
    for chance in rounds(100):
        view.socket.send(frame(chance, chance.choice(INPUTS)))
    session.send("hand_back", screen="browser")
    while view.until("scene")["data"]["taken"] or not any(each["data"].get("taken") for each in view.frames):
        pass
    assert view.socket.ping().wait(60)
