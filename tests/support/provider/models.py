"""What particular models refuse, from their providers' documentation and from errors that people have reported."""

import re

from tests.support.provider.rules import require

# A pattern for the id, and the values that the model takes; None stands for a field that is left out.
THINKING_TYPES = {
    r"claude-(haiku|sonnet|opus)-4-(5|\d{8})": (None, "enabled", "disabled"),
    r"claude-(opus-4-[78]|(opus|sonnet)-5$|haiku-5)": (None, "adaptive", "disabled"),
    r"claude-sonnet-5-5": (None, "adaptive", "between_tools"),
    r"claude-(opus-5-5|fable)": (None, "adaptive"),
    r"MiniMax-M3$": (None, "adaptive", "disabled"),
    r"glm-5\.3|kimi-k2\.7": (None, "enabled"),
    r"kimi-k3|step-": (None,),
}
EFFORTS = {
    r"glm-5\.3|kimi-k3": (None, "low", "high", "max"),
    r"^qwen3\.8-(max|flash)": (None, "none", "low", "medium", "xhigh"),
    r"step-3\.7|gpt-oss": (None, "low", "medium", "high"),
    r"gemma-4.*-it$": (None, "minimal", "high"),
    r"gemini-2": (None,),
}


def check_model(request):
    body = request.body
    gemini = body.get("generationConfig", {}).get("thinkingConfig", {})
    nested = body.get("output_config") or body.get("reasoning") or {}
    effort = body.get("reasoning_effort") or nested.get("effort") or gemini.get("thinkingLevel")
    type = body.get("thinking", {}).get("type")
    for name, value, rules in (("thinking.type", type, THINKING_TYPES), ("the effort", effort, EFFORTS)):
        for pattern, taken in rules.items():
            require(value in taken or not re.search(pattern, request.model), f"{name} cannot be {value} here")
    require(not (effort and "thinking_budget" in body), "reasoning_effort and thinking_budget exclude each other")
    if re.search(r"glm-5\.3|-thinking", request.model):
        require(body.get("enable_thinking", True), "The value of the enable_thinking parameter is restricted to True.")
    if re.search(r"gemma-4|gemini-(2\.5|3\.1)-pro", request.model):
        require(gemini.get("thinkingBudget") != 0, "this model only works in thinking mode")
    if request.model.startswith("step-"):
        require("cache_control" not in request.text, "cache_control is not among the supported fields")
