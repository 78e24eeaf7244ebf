"""An operations copilot for Larkfield Goods, a made-up store. Copy this file to start your own.

Without a model it quotes the documents. To let it use its tools, name one:

    ontoken serve --agent ontoken.agent.demo --model anthropic:claude-haiku-4-5
"""

import csv
import threading
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ontoken.agent import Agent, Caller, Documents, Tidy, tool  # pyright: ignore

DOCUMENTS = Path(__file__).with_name("documents")

# Your tools would call your own systems. These read the sample tables and keep refunds in memory.
refunded: dict[str, Decimal] = {}
ledger = threading.Lock()


def find(table: str, column: str, value: str) -> dict[str, str]:
    with (DOCUMENTS / table).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row[column] == value.strip().upper():
                return row
    raise LookupError(f"No {column} {value} was found.")


@tool(label="Looking up the order")
def look_up_order(order_id: str) -> dict[str, str]:
    """Get an order's item, total, status, dates and the amount refunded so far.

    Args:
        order_id: Such as A1042.
    """
    order = find("orders.csv", "order_id", order_id)
    return {**order, "refunded": f"{refunded.get(order['order_id'], 0):.2f}"}


@tool(label="Checking the stock")
def check_stock(sku: str) -> dict[str, str]:
    """Get an item's price, the number in stock and where it is kept.

    Args:
        sku: Such as SKU-77-B.
    """
    return find("inventory.csv", "sku", sku)


@tool(label="Refunding the order", approval=True)
def refund(order_id: str, amount: Annotated[float, Field(ge=0.01)], caller: Caller) -> str:
    """Refund part or all of an order, in dollars."""
    order = find("orders.csv", "order_id", order_id)
    order_id, dollars = order["order_id"], Decimal(f"{amount:.2f}")
    with ledger:
        before = refunded.get(order_id, Decimal(0))
        if dollars > (left := Decimal(order["total"]) - before):
            raise ValueError(f"Only ${left} of order {order_id} is left to refund.")
        refunded[order_id] = before + dollars
    return f"Refunded ${dollars} on order {order_id}, approved by {caller.user or 'store staff'}."


agent = Agent(
    "quote",
    name="Larkfield copilot",
    instructions=(
        "You help the staff of Larkfield Goods with policies, orders and stock. Be brief. "
        "Look an order up, and check the policy, before you offer a refund."
    ),
    documents=Documents(DOCUMENTS),
    tools=[look_up_order, check_stock, refund],
    transforms=[Tidy],
    starters=[
        "How long do customers have to return an item?",
        "Can order A1042 be returned?",
        "Is SKU-77-B in stock?",
    ],
)
