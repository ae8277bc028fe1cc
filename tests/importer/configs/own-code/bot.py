def call_api(prompt, options, context):
    return {"output": prompt + options["config"]["mark"] + context["vars"]["q"]}
