"""Reading the Responses items that the simulator received, or that a driver printed."""


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def sent_with(upstream, prompt):
    """The texts of the one request that ends with this prompt."""
    requests = [[text_of(item) for item in request["input"]] for request in upstream.requests()]
    [texts] = [texts for texts in requests if texts[-1] == prompt]
    return texts


def inputs(upstream, kind):
    """The items of one kind in the latest request, which holds the whole conversation."""
    latest = max((request["input"] for request in upstream.requests()), key=len)
    return [item for item in latest if item.get("type") == kind]


def answers(upstream):
    """What the model was told, by the name of the function."""
    outputs = {it["call_id"]: it["output"] for it in inputs(upstream, "function_call_output")}
    return {it["name"]: outputs[it["call_id"]] for it in inputs(upstream, "function_call")}
