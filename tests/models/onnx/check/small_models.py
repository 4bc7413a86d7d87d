from tests.models.checks.building import DATA, onnx_model

WRONG = DATA / "wrong"


def declaring(size, body, inputs="float[n] x"):
    return onnx_model(f"g ({inputs}) => (float[{size}] y) {{ {body} }}")
