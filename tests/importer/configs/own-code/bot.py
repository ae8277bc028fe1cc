def call_api(prompt, options, context):
    output = prompt + options["config"]["mark"] + context["vars"]["q"]
    return {"output": output, "metadata": {"tools": ["search"]}}
