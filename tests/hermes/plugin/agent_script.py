"""Runs in Hermes' own environment: plays the sessions on standard input with the real agent."""

import json
import sys

from hermes_cli.config import load_config
from hermes_cli.tools_config import _get_platform_tools
from hermes_state import SessionDB
from run_agent import AIAgent

for number, session in enumerate(json.load(sys.stdin)):
    as_the_gateway_does = _get_platform_tools(load_config(), session["who"]["platform"])
    agent = AIAgent(
        base_url=sys.argv[1],
        api_key="dummy",
        provider="custom",
        api_mode="chat_completions",
        model="scripted",
        enabled_toolsets=sorted(as_the_gateway_does & {"memory", "session_search"}),
        quiet_mode=True,
        skip_context_files=True,
        tool_delay=0,
        session_id=f"{sys.argv[2]}-{number}",
        session_db=SessionDB(),
        **session["who"],
    )
    messages = None
    for said in session["say"]:
        messages = agent.run_conversation(said, conversation_history=messages)["messages"]
    agent.shutdown_memory_provider(messages)
    agent.close()
