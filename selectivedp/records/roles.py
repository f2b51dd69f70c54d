"""The roles in a chat, and the other names that data gives them."""

from selectivedp.records.names import label_of

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"
USUAL_ROLES = (SYSTEM, "developer", USER, ASSISTANT, TOOL)

# Turns that are no message of their own: the chat's tools, what the assistant thinks before its
# message and calls after it, and the `input` that follows an instruction.
TOOLS, REASONING, TOOL_CALL, INPUT = "tools", "reasoning", "tool_call", "input"
OWN_ROLES = (*USUAL_ROLES, TOOLS, REASONING, TOOL_CALL, INPUT)

_OTHER_NAMES = {
    USER: "human customer cust client caller visitor patient prompter usr end_user requester",
    ASSISTANT: "gpt chatgpt agent bot chatbot ai model support support_agent operator advisor rep "
    "representative doctor therapist",
    TOOL: "function observation ipython tool_response tool_result function_response",
    TOOL_CALL: "function_call",
}
ROLES = {role: role for role in OWN_ROLES} | {
    name: role for role, names in _OTHER_NAMES.items() for name in names.split()
}


def role_meant(name: str) -> str | None:
    """One of `OWN_ROLES`: "user" for "Customer". None for what may be a speaker's name."""
    return ROLES.get(name) or ROLES.get(label_of(name).lower().rstrip(".:"))
