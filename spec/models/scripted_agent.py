"""An agent that writes a file, and then speaks the Agent Client Protocol as its argument says."""

import json
import sys
import time
from pathlib import Path
from typing import Any

WAY = sys.argv[1]


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), end="\r\n\r\n", flush=True)


def update(kind: str, text: str) -> None:
    said = {"sessionUpdate": kind, "title": text, "content": {"type": "text", "text": text}}
    send(method="session/update", params={"sessionId": "s1", "update": said})


def ask(method: str, **params: Any) -> Any:
    send(id=3, method=method, params=params)
    return json.loads(input())


def prompt(request: int) -> None:
    Path("answer.txt").write_text("42\n")
    if WAY == "chatter":
        print("Loaded your settings.", flush=True)
    if WAY == "endless":
        print("x" * (33 << 20), end="", flush=True)
    if WAY == "stubborn":
        while True:
            ask("fs/unheard_of")
    if WAY in ("exits", "waits"):
        ask("fs/unheard_of")
    if WAY == "exits":
        sys.exit(7)
    if WAY in ("chatter", "endless", "waits"):
        time.sleep(600)
    update("agent_message_chunk", "Let me see.")
    options = [{"optionId": kind, "kind": kind} for kind in ("reject_once", "allow_once")]
    chosen = ask("session/request_permission", options=options)["result"]["outcome"]["optionId"]
    update("tool_call", "Write")
    for word in (chosen, " and ", str(ask("x/extension")["error"]["code"])):
        update("agent_message_chunk", word)
    usage = {"inputTokens": 7, "outputTokens": 2}
    send(id=request, result={"stopReason": WAY, "usage": usage})


if WAY == "mute":
    Path("answer.txt").write_text("42\n")
    time.sleep(600)
print("\ufeff", end="")
for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] == "initialize":
        can = {"loadSession": True}
        send(id=asked["id"], result={"protocolVersion": 1, "agentCapabilities": can})
    elif asked["method"] == "session/prompt":
        prompt(asked["id"])
    elif WAY == "signed_out":
        send(id=asked["id"], error={"code": -32000, "message": "Authentication required"})
    elif asked["method"] == "session/load":
        send(id=asked["id"], error={"code": -32002, "message": "No such session"})
    else:
        send(id=asked["id"], result={"sessionId": "s1"})
