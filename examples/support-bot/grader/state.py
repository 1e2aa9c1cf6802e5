"""Passes if the orders that the case names have their new status, and no other has changed."""

import json
import os
import sys
from pathlib import Path

expected = json.load(sys.stdin)["expected"]
before = json.loads(Path("orders.json").read_text())
after = json.loads(Path(os.environ["EVALFARM_ARTIFACTS"], "orders.json").read_text())
wrong = [
    f"order {order} is {after[order]['status']}, and should be {wanted}"
    for order, was in before.items()
    if after[order]["status"] != (wanted := expected.get(order, was["status"]))
]
print(json.dumps({"pass": not wrong, "reason": "; ".join(wrong) or None}))
