#!/usr/bin/env python3
"""Checks a repository's receipts without ocx2, as docs/receipts.md describes them.

    scripts/verify.py REPOSITORY ROOT_KEY

Needs `fossil` and the packages `cryptography` and `rfc8785`. Prints one line for each signed
artifact, and exits 1 if any is bad.
"""

import base64
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

ESCAPES = {"s": " ", "n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v", "0": "\0"}
ENTRY = re.compile(r"(?:(.*)\n\n)?```json\n(\{.*\})\n```\n", re.DOTALL)
SKEW = timedelta(minutes=5)

Cards = dict[str, list[list[str]]]


class Bad(Exception):
    """Why an artifact does not count."""


@dataclass
class Signed:
    """An artifact that ends in a message, with the place and the user that its cards give."""

    name: str
    on: str
    user: str
    date: datetime
    text: str
    message: dict[str, Any]

    @property
    def is_report(self) -> bool:
        return self.message.get("ocx") == "report"

    @property
    def field(self) -> str:
        return "receipt" if self.is_report else "x-receipt"

    @property
    def receipt(self) -> dict[str, Any]:
        receipt = self.message.get(self.field)
        return receipt if isinstance(receipt, dict) else {}

    def signer(self) -> str:
        rest = {name: value for name, value in self.receipt.items() if name != "signature"}
        try:
            key = Ed25519PublicKey.from_public_bytes(base64.b64decode(rest["key"]))
            signature = base64.b64decode(self.receipt["signature"])
            key.verify(signature, rfc8785.dumps({**self.message, self.field: rest}))
        except (InvalidSignature, KeyError, TypeError, ValueError) as error:
            raise Bad("its signature does not fit") from error
        if rest.get("text") != sha3(self.text.encode()):
            raise Bad("its text was altered")
        return str(rest["key"])


def sha3(data: bytes) -> str:
    return hashlib.sha3_256(data).hexdigest()


def unescape(word: str) -> str:
    return re.sub(r"\\(.)", lambda found: ESCAPES.get(found[1], found[1]), word)


def read_cards(data: bytes) -> Cards:
    """An artifact's cards by letter; none if it is only a file's content."""
    body, last = data[:-35], data[-35:]
    if last != b"Z %s\n" % hashlib.md5(body, usedforsecurity=False).hexdigest().encode():
        return {}
    cards: Cards = {}
    while body:
        line, _, body = body.partition(b"\n")
        letter, *words = line.decode(errors="replace").split(" ")
        if letter == "W":
            size = int(words[0])
            words, body = [body[:size].decode(errors="replace")], body[size + 1 :]
        else:
            words = [unescape(word) for word in words]
        cards.setdefault(letter, []).append(words)
    return cards


def read_signed(name: str, cards: Cards) -> Signed | None:
    def first(letter: str) -> str:
        return cards.get(letter, [[""]])[0][0]

    tags = {words[0]: words[1:] for words in cards.get("T", []) if len(words) == 3}
    fields = {words[0]: words[-1] for words in cards.get("J", [])}
    entry = fields.get("icomment") or first("W")
    try:
        if "+ocx-receipt" in tags:
            message = json.loads(tags["+ocx-receipt"][1])
            on, text = tags.get(f"+{message.get('name')}", ["", ""])
        elif (found := ENTRY.fullmatch(entry)) and (first("L") or "P" not in cards):
            text, message = found[1] or "", json.loads(found[2])
            on = first("K") or first("G") or first("L") or name
        else:
            return None
    except (ValueError, AttributeError):
        return None
    signed = Signed(name, on, first("U"), datetime.fromisoformat(first("D")), text, message)
    return signed if signed.is_report or signed.receipt else None


class Repository:
    def __init__(self, path: str, root: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            command = ["fossil", "deconstruct", "-R", path, "--prefixlength", "0", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            self.artifacts = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        self.signed: dict[str, Signed] = {}
        self.edited: set[str] = set()
        statements = []
        self.damaged = [name for name in self.artifacts if not self.is_whole(name)]
        for name, data in self.artifacts.items():
            cards = read_cards(data)
            if "P" in cards and "G" in cards:
                self.edited.add(cards["P"][0][0])
            signed = read_signed(name, cards)
            if signed and cards.get("L") == [["ocx2-keys"]]:
                statements.append(signed)
            elif signed and "L" not in cards:
                self.signed[name] = signed
        said = said_by_root(statements, root)
        self.vouched = {it["key"] for it in said if it["ocx"] == "vouch"}
        self.kept: dict[str, set[str]] = {}
        for revocation in (it for it in said if it["ocx"] == "revoke"):
            self.kept.setdefault(revocation["key"], set()).update(revocation["keeps"])
        self.seen: set[object] = set()

    def is_whole(self, name: str) -> bool:
        data = self.artifacts.get(name)
        return data is not None and (len(name) == 40 or sha3(data) == name)

    def require(self, name: str) -> None:
        if not self.is_whole(name):
            raise Bad(f"{name} is missing or altered")

    def once(self, mark: object, otherwise: str) -> None:
        if mark in self.seen:
            raise Bad(otherwise)
        self.seen.add(mark)

    def check(self, it: Signed) -> None:
        self.require(it.name)
        key = it.signer()
        if key not in self.vouched or it.name not in self.kept.get(key, {it.name}):
            raise Bad("its key is not vouched for, or was revoked")
        claims, names = (it.message, "record login") if it.is_report else (it.receipt, "on by")
        if [claims.get(name) for name in names.split()] != [it.on, it.user]:
            raise Bad("it was signed for another record or login")
        self.once(it.receipt["signature"], "it is a replay")
        if it.name in self.edited:
            raise Bad("an edit is shown in its place")
        if it.is_report:
            self.check_chain(it, key)
            self.check_named(it.message)

    def check_chain(self, it: Signed, key: str) -> None:
        previous = it.receipt.get("previous")
        if previous:
            before = self.signed.get(previous)
            if not before or (before.is_report, before.on, before.user) != (True, it.on, it.user):
                raise Bad(f"the report before it, {previous}, was dropped")
            skew = timedelta() if before.receipt.get("key") == key else SKEW
            if before.date - it.date > skew:
                raise Bad("it comes before the report that it follows")
        if not it.message.get("claim"):
            self.once((it.on, it.user, key, previous), "another report has its place")

    def check_named(self, report: dict[str, Any]) -> None:
        inputs = list(report["answers"])
        if report.get("scheduled") is not None:
            for tick in [name for name in inputs if name not in self.artifacts][:1]:
                inputs.remove(tick)
        for name in filter(None, [report["run"], report["checkin"], *inputs]):
            self.require(name)
        logs = [it["hash"] for it in report.get("attachments", []) if it["name"] == "calls.jsonl"]
        if report.get("calls") and logs and logs[-1] in self.artifacts:
            link = ""
            for line in self.artifacts[logs[-1]].split(b"\n")[:-1]:
                link = sha3(link.encode() + line + b"\n")
            if link != report["calls"]:
                raise Bad("its log of calls does not lead to its `calls`")


def said_by_root(statements: list[Signed], root: str) -> list[dict[str, Any]]:
    """The statements of the root in force, after every handover from `root`."""
    by_signer: dict[str, list[dict[str, Any]]] = {}
    for statement in statements:
        try:
            by_signer.setdefault(statement.signer(), []).append(statement.message)
        except Bad:
            continue
    while True:
        said = by_signer.pop(root, [])
        heirs = {it["key"] for it in said if it["ocx"] == "successor"}
        if not said or len(heirs) > 1:
            sys.exit(f"{root} has said nothing here, or has named two successors")
        if not heirs:
            return said
        root = heirs.pop()


def main() -> int:
    if len(sys.argv) != 3:
        print(__doc__, file=sys.stderr)
        return 2
    repository = Repository(sys.argv[1], sys.argv[2])
    status = int(bool(repository.damaged))
    for name in repository.damaged:
        print(f"BAD {name}: its bytes do not have its hash")
    for it in sorted(repository.signed.values(), key=lambda it: (it.date, it.name)):
        try:
            repository.check(it)
            print(f"ok {it.name}")
        except Bad as why:
            print(f"BAD {it.name}: {why}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
