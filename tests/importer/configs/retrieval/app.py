def call_api(prompt, options, context):
    answer, *sources = prompt.split()
    return {"output": answer, "metadata": {"sources": sources}}
