"""Answers one turn. The conversation so far is on stdin, and orders.json lasts from turn to turn."""

import json
import os
import sys
import urllib.request
from pathlib import Path

ORDERS = Path("orders.json")
ORDER_ID = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [
    {"name": "find_order", "description": "Gives an order's item, status and age.", "input_schema": ORDER_ID},
    {"name": "refund", "description": "Refunds an order.", "input_schema": ORDER_ID},
]


def use_tool(name, order):
    orders = json.loads(ORDERS.read_text())
    if order not in orders:
        return "There is no such order."
    if name == "refund":
        orders[order]["status"] = "refunded"
        ORDERS.write_text(json.dumps(orders))
    return json.dumps(orders[order])


def ask(messages):
    system = Path(sys.argv[1]).read_text()
    body = {"model": "claude-sonnet-5-5", "max_tokens": 1000, "system": system, "tools": TOOLS, "messages": messages}
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    return json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))["content"]


messages = json.load(sys.stdin)
while True:
    reply = ask(messages)
    calls = [block for block in reply if block["type"] == "tool_use"]
    if not calls:
        break
    results = [
        {"type": "tool_result", "tool_use_id": call["id"], "content": use_tool(call["name"], call["input"].get("order"))}
        for call in calls
    ]
    messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": results}]
print("".join(block.get("text", "") for block in reply), end="")
