"""An agent that asks before each command, and has a tool that runs in this program.

Start the server first, set DROVER_API_KEY, and run `pip install anthropic`.
"""

import datetime
import os
import sys

from anthropic import Anthropic

client = Anthropic(
    base_url=os.environ.get("DROVER_URL", "http://127.0.0.1:7474"),
    api_key=os.environ["DROVER_API_KEY"],
).beta

agent = client.agents.create(
    name="Careful helper",
    model="default",
    tools=[
        {
            "type": "agent_toolset_20260401",
            "configs": [{"name": "bash", "permission_policy": {"type": "always_ask"}}],
        },
        {
            "type": "custom",
            "name": "today",
            "description": "The date where the user is.",
            "input_schema": {"type": "object"},
        },
    ],
)
environment = client.environments.create(name="Scratch")
session = client.sessions.create(agent=agent.id, environment_id=environment.id)


def send(**event):
    client.sessions.events.send(session.id, events=[event])


def text(value):
    return [{"type": "text", "text": value}]


with client.sessions.events.stream(session.id) as stream:
    send(type="user.message", content=text("Use bash to save today's date in date.txt."))
    for event in stream:
        if event.type == "agent.message":
            print("".join(block.text for block in event.content))
        elif event.type == "agent.custom_tool_use":
            today = datetime.date.today().isoformat()
            send(type="user.custom_tool_result", custom_tool_use_id=event.id, content=text(today))
        elif event.type == "agent.tool_use" and event.evaluated_permission == "ask":
            allowed = input(f"Run {event.input!r}? [y/N] ").strip().lower() == "y"
            send(type="user.tool_confirmation", tool_use_id=event.id, result="allow" if allowed else "deny")
        elif event.type == "session.error":
            print(event.error.message, file=sys.stderr)
        elif event.type == "session.status_idle" and event.stop_reason.type != "requires_action":
            sys.exit(event.stop_reason.type != "end_turn")
