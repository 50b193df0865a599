"""Streams one task with the official Python client, of 1.x or 0.3, and prints what it was told."""

import asyncio
import json
import os
from importlib.metadata import version

import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory


async def current(client):
    from a2a.types import Message, Part, Role, SendMessageRequest, TaskState

    message = Message(message_id="from-python", role=Role.ROLE_USER, parts=[Part(text="count")])
    async for event in client.send_message(SendMessageRequest(message=message)):
        if event.HasField("artifact_update"):
            yield event.artifact_update.artifact.parts[0].text
        else:
            status = (event.task if event.HasField("task") else event.status_update).status
            yield TaskState.Name(status.state).removeprefix("TASK_STATE_").lower()


async def older(client):
    from a2a.client import create_text_message_object

    async for task, update in client.send_message(create_text_message_object(content="count")):
        yield update.artifact.parts[0].root.text if hasattr(update, "artifact") else task.status.state.value


async def main():
    headers = {"Authorization": f"Bearer {os.environ['KEY']}"}
    async with httpx.AsyncClient(headers=headers, timeout=60) as http:
        card = await A2ACardResolver(http, os.environ["AGENT_URL"]).get_agent_card()
        client = ClientFactory(ClientConfig(httpx_client=http, streaming=True)).create(card)
        stream = older if version("a2a-sdk").startswith("0.") else current
        print(json.dumps([told async for told in stream(client)]))


asyncio.run(main())
