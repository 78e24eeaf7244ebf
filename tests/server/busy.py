"""The agent for tests with many turns. A message is `WORDS [TOOL LEDGER ENTRY]`."""

from ontoken.agent import Agent
from ontoken.providers import Step, Stub, ToolCall
from tests.server.shop import gated, note


def words(count):
    return "".join(f"w{number} " for number in range(count))


def answer(messages, params):
    count, *call = [each for each in messages if each.role == "user"][-1].content.split()
    if call and messages[-1].role == "user":
        return ToolCall("1", call[0], {"ledger": call[1], "entry": call[2]})
    return Step(words(int(count)), rate=25)


agent = Agent(Stub(answer), tools=[note, gated], follow_ups=False)
