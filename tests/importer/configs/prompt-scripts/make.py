def chat(context):
    said = "py " + context["vars"]["q"]
    return [{"role": "system", "content": "Be kind."}, {"role": "user", "content": said}]
