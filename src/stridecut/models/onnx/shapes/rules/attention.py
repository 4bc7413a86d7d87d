"""Attention, ONNX's and onnxruntime's, with its caches; and the recurrent layers."""

from stridecut.core.scope import Shape
from stridecut.models.onnx.shapes.constants import INT32
from stridecut.models.onnx.shapes.results import Tensor
from stridecut.models.onnx.shapes.rules.call import MICROSOFT, Call, Unreadable, rule
from stridecut.symbolic import Int, greatest, quotient


def _by_heads(call: Call, position: int, heads: str) -> Shape:
    """Return an input's shape as `(batch, heads, length, head size)`."""
    if len(shape := call.shape(position)) == 4:
        return shape
    (batch, length, width), count = shape, call.number(heads)
    return batch, count, length, quotient(call.facts, width, count)


@rule("Attention")
def _attention(call: Call) -> list[Tensor]:
    batch, heads, length, _ = _by_heads(call, 0, "q_num_heads")
    keys, values = _by_heads(call, 1, "kv_num_heads"), _by_heads(call, 2, "kv_num_heads")
    total = keys[2] + (call.shape(4)[2] if call.has(4) else 0)
    flat = len(call.shape()) == 3
    result = (batch, length, heads * values[3]) if flat else (batch, heads, length, values[3])
    return [
        call.like(result),
        call.like((batch, keys[1], total, keys[3]), 1),
        call.like((batch, keys[1], total, values[3]), 2),
        call.like((batch, heads, length, total)),
    ]


@rule("FlexAttention", "ai.onnx.preview")
@rule("SDPA", "ai.onnxruntime._fusion")
def _dot_product(call: Call) -> Tensor:
    return call.like((*call.shape()[:-1], call.shape(2)[-1]))


@rule("Attention DecoderMaskedSelfAttention QAttention PackedAttention", MICROSOFT)
def _with_projection(call: Call) -> list[Tensor]:
    """One input and one weight matrix give the queries, keys and values."""
    past, typed = (8, 2) if call.node.op_type == "QAttention" else (4, 0)
    *rows, _ = call.shape()
    widths = call.numbers("qkv_hidden_sizes")
    width = widths[2] if widths else quotient(call.facts, call.shape(1)[1], 3)
    outputs = [call.like((*rows, width), typed)]
    if len(call.node.output) == 1:
        return outputs
    (batch, length), heads = rows, call.number("num_heads")
    if call.has(past):
        before = call.shape(past)[3]
        length = before if call.number("past_present_share_buffer") else before + length
    present = (2, batch, heads, length, quotient(call.facts, width, heads))
    return [*outputs, call.like(present, typed)]


@rule("QOrderedAttention", MICROSOFT)
def _with_three_projections(call: Call) -> Tensor:
    return call.like((*call.shape()[:2], call.shape(7)[1]))


@rule("MultiHeadAttention DecoderMaskedMultiHeadAttention", MICROSOFT)
def _multi_head(call: Call) -> list[Tensor]:
    masked = call.node.op_type != "MultiHeadAttention"
    past, heads = 5 if masked else 6, call.number("num_heads")
    batch, length, *widths = call.shape()
    if call.has(2):
        keys, values = _by_heads(call, 1, "num_heads"), _by_heads(call, 2, "num_heads")
    else:  # the keys and values are packed together, or with the queries
        _, count, *widths = call.shape(int(call.has(1)))
        size = widths[-1] if len(widths) == 3 else quotient(call.facts, widths[0], 3 * heads)
        keys = values = (batch, heads, count, size)
    width = call.shape(2)[2] if call.has(2) and len(call.shape(2)) == 3 else heads * values[3]
    outputs = [call.like((batch, length, width))]
    if call.has(past) and call[past].shape is None:
        return outputs
    total = attended = keys[2]
    if call.has(past + 2) or call.number("past_present_share_buffer"):  # the cache keeps its size
        total, attended = call.shape(past)[2] if call.has(past) else call.fresh(), call.fresh()
    elif call.has(past):
        total = attended = call.shape(past)[2] + total
    caches = [call.like((batch, heads, total, shape[3])) for shape in (keys, values)]
    scores = Tensor(0, (batch, heads, length, attended))  # of whatever type the file declares
    return [*outputs, *caches, *[scores] * (not masked)]


@rule("PackedMultiHeadAttention", MICROSOFT)
def _packed_multi_head(call: Call) -> Tensor:
    tokens, *widths = call.shape()
    return call.like((tokens, call.shape(2)[1] if call.has(2) else widths[0] * widths[2]))


def _head_size(call: Call) -> Int:
    """Without an input of keys, the first input holds the queries, keys and values."""
    heads = call.number("num_heads") + (0 if call.has(1) else 2 * call.number("kv_num_heads"))
    return quotient(call.facts, call.shape()[-1], heads)


def _grouped_output(call: Call) -> Tensor:
    *rows, width = call.shape()
    return call.like((*rows, width if call.has(1) else call.number("num_heads") * _head_size(call)))


@rule("GroupQueryAttention", MICROSOFT)
def _grouped(call: Call) -> list[Tensor]:
    output, (batch, length, _) = _grouped_output(call), call.shape()
    if not call.has(16):  # without a length for each query
        call.sized(length, "the number of queries", least=1)
    if call.has(3) and call[3].shape is None:
        return [output]
    total = call.sized(call[6].values[0] if call[6].values else None, "the total length")
    if call.has(3):
        _, heads, before, size = call.shape(3)
        kept = (
            before if call.number("sliding_window_cache") else greatest(call.facts, before, total)
        )
        cache = call.like((batch, heads, kept, size), 3)
    else:
        cache = call.like((batch, call.number("kv_num_heads"), total, _head_size(call)))
    return [output, cache, cache, call.like((batch, call.number("num_heads"), length, total))]


@rule("SparseAttention PagedAttention", MICROSOFT)
def _with_fixed_cache(call: Call) -> list[Tensor]:
    if call.number("v_head_size"):
        raise Unreadable
    return [_grouped_output(call), *[call.like(call[i].shape, i) for i in (3, 4)]]


@rule("RelativePositionBias", MICROSOFT)
def _position_bias(call: Call) -> Tensor:
    lengths = [call.sized(call.integers(position)[0], "a length") for position in (1, 2)]
    return call.like((1, call.shape()[1], *lengths))


@rule("GatedRelativePositionBias", MICROSOFT)
def _gated_position_bias(call: Call) -> Tensor:
    batch, length = call.shape(6 if call.has(6) else 0)[:2]
    return call.like((batch, call.number("num_heads"), length, length))


@rule("RemovePadding", MICROSOFT)
def _remove_padding(call: Call) -> list[Tensor]:
    batch, length, width = call.shape()
    offsets = [Tensor(INT32, shape) for shape in ((batch, length), (batch + 1,), (1,))]
    return [call.like((call.varying(), width)), *offsets]


@rule("RestorePadding", MICROSOFT)
def _restore_padding(call: Call) -> Tensor:
    return call.like((*call.shape(1), call.shape()[1]))


@rule("LinearAttention")
@rule("LinearAttention", MICROSOFT)
def _linear(call: Call) -> list[Tensor]:
    (batch, length, _), queries = call.shape(), call.number("q_num_heads")
    heads = call.number("v_num_heads") or call.number("kv_num_heads")
    key_size = quotient(call.facts, call.shape()[2], queries)
    value_size = quotient(call.facts, call.shape(2)[2], heads)
    state, typed = (heads, key_size, value_size), 3 if call.has(3) else 0
    return [
        call.like((batch, length, max(queries, heads) * value_size)),
        call.like((*_state_window(call), batch, *state), typed),
        call.like((batch, length, *state), typed),
    ]


def _state_window(call: Call) -> Shape:
    return (window,) if (window := call.number("state_window")) else ()


@rule("CausalConvWithState")
@rule("CausalConvWithState", MICROSOFT)
def _causal_convolution(call: Call) -> list[Tensor]:
    if call.number("input_channels"):
        raise Unreadable
    layouts = ("channels_last", "state_channels_last", "state_length")
    if any(map(call.number, layouts)) or len(call.shape()) != 3:
        return [call.like(call.shape()), *[call.like(call[3].shape)] * call.has(3)]
    history = call.sized(call.shape(1)[-1] - 1, "the history") * call.number("dilation", 1)
    return [call.like(call.shape()), call.like((*_state_window(call), *call.shape()[:2], history))]


@rule("LSTM GRU RNN")
def _recurrent(call: Call) -> list[Tensor]:
    directions = 2 if call.text("direction") == "bidirectional" else 1
    width = call.number("hidden_size") or call.shape(2)[2]
    if call.number("layout"):
        batch, length, _ = call.shape()
        last = call.like((batch, directions, width))
        return [call.like((batch, length, directions, width)), last, last]
    length, batch, _ = call.shape()
    last = call.like((directions, batch, width))
    return [call.like((length, directions, batch, width)), last, last]


@rule("GreedySearch Sampling", MICROSOFT)
def _search(call: Call) -> Tensor:
    return Tensor(INT32, (call.shape()[0], call.sized(call.integers(1)[0], "the length")))


@rule("BeamSearch WhisperBeamSearch", MICROSOFT)
def _beam_search(call: Call) -> list[Tensor]:
    batch, length = call.shape()[0], call.sized(call.integers(1)[0], "the length")
    count = call.sized(call.integers(4)[0], "the number of sequences")
    scores = call.like((batch, count), 5)
    return [Tensor(INT32, (batch, count, length)), *[scores] * call.has(5)]
