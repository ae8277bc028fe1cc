from limits import MOST


def get_assert(output, context):
    print("noise")
    return {"pass_": len(output) < MOST, "score": 1, "reason": "length"}


def is_long(output, context):
    return len(output) >= context["config"]["least"]
