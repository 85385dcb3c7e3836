"""How to draw a plausible call of each op of networks, images, linear algebra and quantization."""

import numpy as np
from support.op_case import COMPLEX, FLOATS, case
from support.op_generators import WIDE, allowed, generates, int64

# Neural networks


def _window(d, rank, dilates=True):
    """Attributes, the size of the input and that of the window."""
    strided = d.flag() or not dilates
    steps = [1, *d.ints(rank, 1, d.pick(2, 5) if strided else 2), 1]
    attrs = {"strides": steps if strided else [1] * (rank + 2), "padding": d.pick("SAME", "VALID")}
    if not strided:
        attrs["dilations"] = steps
    return attrs, d.ints(rank, 5, 7), d.ints(rank, 1, 3)


def _output_sizes(attrs, sizes, window):
    rates = attrs.get("dilations", [1] * 5)[1:]
    lost = [(k - 1) * r * (attrs["padding"] == "VALID") for k, r in zip(window, rates)]
    return [-((gone - n) // s) for n, gone, s in zip(sizes, lost, attrs["strides"][1:])]


@generates("""Conv2D Conv3D DepthwiseConv2dNative Conv2DBackpropInput Conv3DBackpropInputV2
    Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropInput""")
def convolutions(d, op):
    attrs, sizes, window = _window(d, 3 if "3D" in op else 2, dilates=op == "Conv2D")
    batch, channels, filters = d.size(), d.int(1, 3), d.int(1, 3)
    groups = d.int(1, 2) if op == "Conv2D" else 1
    if op.startswith("Depthwise"):
        attrs["strides"][2] = attrs["strides"][1]
    x = d.array([batch, *sizes, channels * groups], (*WIDE, "float32"))
    w = d.like(x, [*window, channels, filters * groups])
    if "Backprop" not in op:
        if "3D" not in op and d.flag(0.3):
            attrs |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *d.ints(4, 0, 2), 0, 0]}
        return case(op, x, w, **attrs)
    depth = filters * channels if op.startswith("Depthwise") else filters
    dy = d.like(x, [batch, *_output_sizes(attrs, sizes, window), depth])
    return case(op, *((x.shape, w) if "Input" in op else (x, w.shape)), dy, **attrs)


@generates("MaxPool MaxPoolV2 AvgPool MaxPool3D AvgPool3D ExtractImagePatches Dilation2D")
def pools(d, op):
    attrs, sizes, window = _window(d, 3 if "3D" in op else 2, dilates=False)
    x, ksize = d.array([d.size(), *sizes, d.int(1, 3)], allowed(op, FLOATS)), [1, *window, 1]
    if op == "MaxPoolV2":
        return case(op, x, ksize, attrs.pop("strides"), **attrs)
    if op == "ExtractImagePatches":
        return case(op, x, ksizes=ksize, rates=[1, 2, 1, 1], **attrs)
    if op == "Dilation2D":
        return case(op, x, d.like(x, [*window, x.shape[3]]), rates=[1, 1, 2, 1], **attrs)
    return case(op, x, ksize=ksize, **attrs)


@generates("MaxPoolWithArgmax ExtractVolumePatches Conv")
def other_windows(d, op):
    rank = {"MaxPoolWithArgmax": 2, "ExtractVolumePatches": 3}.get(op) or d.pick(2, 2, 3)
    attrs, sizes, window = _window(d, rank, dilates=False)
    batch = d.ints(d.int(1, 2) if op == "Conv" else 1, 1, 2)
    x = d.array([*batch, *sizes, d.int(1, 3)])
    if op == "Conv":
        return case(op, x, d.array([*window, x.shape[-1], 2]), batch_dims=len(batch), **attrs)
    if op == "ExtractVolumePatches":
        return case(op, x, ksizes=[1, *window, 1], **attrs)
    return case(op, x.round(), ksize=[1, *window, 1], include_batch_in_index=d.flag(), **attrs)


@generates("LSTMBlockCell BlockLSTM BlockLSTMV2 GRUBlockCell")
def cells(d, op):
    def draw(*shape):
        return d.array(shape) * np.float32(0.3)

    steps, batch, width, units = d.ints(4, 1, 4)
    rows, state = width + units, draw(batch, units)
    if op == "GRUBlockCell":
        weights = draw(rows, 2 * units), draw(rows, units), draw(2 * units), draw(units)
        return case(op, draw(batch, width), state, *weights)
    inputs = state, draw(batch, units), draw(rows, 4 * units), *draw(3, units), draw(4 * units)
    attrs = {"cell_clip": d.pick(-1.0, 0.0, 0.4), "use_peephole": d.flag()}
    attrs |= {} if op == "BlockLSTMV2" else {"forget_bias": d.pick(0.0, 1.0, 0.5)}
    if op == "LSTMBlockCell":
        return case(op, draw(batch, width), *inputs, **attrs)
    return case(op, int64(steps), draw(steps, batch, width), *inputs, **attrs)


@generates("CTCGreedyDecoder")
def decoders(d, op):
    attrs = {"merge_repeated": d.flag(), "blank_index": d.pick(-1, -1, 0, 1)}
    return case(op, d.array([6, 3, 3], WIDE).round(), d.ints(3, 0, 6), **attrs)


@generates("Softmax LogSoftmax L2Loss LRN BiasAdd BiasAddV1 BiasAddGrad")
def layers(d, op):
    if op == "LRN":
        return case(op, d.tensor(4, 4, "float32"), depth_radius=d.int(0, 2), alpha=0.3, beta=0.7)
    x = d.tensor(2, dtypes=FLOATS, special=op == "Softmax" and d.flag(0.3))
    attrs = {"data_format": "NCHW"} if op in ("BiasAdd", "BiasAddGrad") and d.flag() else {}
    bias = [d.like(x, [x.shape[1 if attrs else -1]])] * (op in ("BiasAdd", "BiasAddV1"))
    return case(op, x, *bias, **attrs)


@generates("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
def losses(d, op):
    x = d.tensor(2, 2, WIDE)
    return case(op, x, d.indices([len(x)], x.shape[1]) if "Sparse" in op else d.like(x))


@generates("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(d, op):
    x, layout = d.array(d.ints(4, 1, 4)), d.pick("NHWC", "NCHW")
    parameters = np.abs(d.array([4, x.shape[layout.index("C")]]))
    attrs = {"is_training": d.flag(), "exponential_avg_factor": d.pick(1.0, 0.25)}
    return case(op, x, *parameters, data_format=layout, epsilon=0.01, **attrs)


@generates("_FusedMatMul _FusedConv2D")
def fused(d, op):
    activation = d.pick([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"])
    if op == "_FusedMatMul":
        operands = d.array([2, 3]), d.array([3, 2]), [d.array([2])]
        return case(op, *operands, fused_ops=["BiasAdd", *activation])
    head, count = d.pick(("BiasAdd", 1), ("FusedBatchNorm", 4))
    attrs, sizes, window = _window(d, 2)
    operands = d.array([1, *sizes, 3]), d.array([*window, 3, 2]), list(np.abs(d.array([count, 2])))
    return case(op, *operands, [], fused_ops=[head, *activation], num_args=count, **attrs)


# Images


@generates("ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea")
def resizes(d, op):
    x = d.array([d.size(), *d.ints(3, 1, 6)], ("float32", "uint8", "float64"))
    modes = ["align_corners"] + ["half_pixel_centers"] * (op != "ResizeArea")
    return case(op, x, d.ints(2, 1, 9), **{d.pick(*modes): d.flag(0.7)})


@generates("""CropAndResize NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4
    NonMaxSuppressionV5""")
def boxes(d, op):
    count = d.int(0, 9)
    corners = (d.rng.random([count, 4]) * 1.2 - 0.1).astype("float32")
    if op == "CropAndResize":
        image, method = d.array([2, *d.ints(3, 1, 5)]), d.pick("bilinear", "nearest")
        which, size = d.indices([count], 2), d.ints(2, 1, 4)
        return case(op, image, corners, which, size, method=method, extrapolation_value=9.0)
    version = int(op[-1])
    extra = [-1.0, d.pick(0.0, 0.5)][: (version > 2) + (version > 4)]
    attrs = {"pad_to_max_output_size": d.flag()} if version > 3 else {}
    return case(op, corners, d.array([count]).round(), d.int(0, 6), 0.2, *extra, **attrs)


@generates("NonMaxSuppression NonMaxSuppressionWithOverlaps CombinedNonMaxSuppression")
def other_boxes(d, op):
    def draw(*shape):
        return d.rng.random(shape, np.float32)

    if op == "NonMaxSuppression":
        return case(op, draw(6, 4), draw(6), d.int(0, 6), iou_threshold=0.2)
    if op == "NonMaxSuppressionWithOverlaps":
        return case(op, draw(6, 6), draw(6), d.int(0, 6), 0.6, 0.2)
    corners, scores = draw(2, 6, d.pick(1, 3), 4) * 1.2, draw(2, 6, 3)
    flags = {"pad_per_class": d.flag(), "clip_boxes": d.flag()}
    return case(op, corners, scores, d.int(1, 3), d.int(2, 12), 0.3, 0.4, **flags)


FILTERS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic"


@generates("ScaleAndTranslate")
def resampling(d, op, kernel=None):
    x, size = d.array([2, *d.ints(2, 3, 9), 2]), d.ints(2, 2, 12)
    scales, moved = np.float32(size) / np.float32(x.shape[1:3]), d.array([2]) * d.flag()
    attrs = {"kernel_type": kernel or d.pick(*FILTERS.split()), "antialias": d.flag()}
    return case(op, x, size, scales, moved, **attrs)


@generates("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def projections(d, op):
    x = d.array([2, *d.ints(2, 1, 6), 2], (*WIDE, "uint8"))
    transforms = d.rng.normal(size=[d.int(1, 2), 8]) * [1, 1, 4, 1, 1, 4, 0.02, 0.02]
    attrs = {"interpolation": d.pick("NEAREST", "BILINEAR")}
    attrs["fill_mode"] = d.pick("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    fill = [7.0] * op.endswith("V3")
    return case(op, x, transforms.astype("float32"), d.ints(2, 1, 6), *fill, **attrs)


@generates("RGBToHSV HSVToRGB AdjustContrastv2 AdjustHue AdjustSaturation")
def colours(d, op):
    image = d.rng.random([*d.shape(2, 3), 3]).astype("float32")
    if op in ("AdjustHue", "AdjustSaturation"):
        image = d.pick(image, image.round(), image * 255, image * 2 - 1)
        return case(op, image, d.rng.uniform(-1, 1) if op == "AdjustHue" else d.rng.uniform(0, 3))
    return case(op, image, 1.7) if op == "AdjustContrastv2" else case(op, image)


@generates("AudioSpectrogram Mfcc")
def sound(d, op):
    if op == "AudioSpectrogram":
        attrs = {"window_size": d.int(2, 20), "stride": d.int(1, 25), "magnitude_squared": d.flag()}
        return case(op, d.array([d.int(20, 60), d.int(1, 2)]), **attrs)
    attrs = {"filterbank_channel_count": d.pick(8, 40), "dct_coefficient_count": d.int(1, 8)}
    attrs |= {"lower_frequency_limit": d.pick(0.0, 20.0), "upper_frequency_limit": 4000.0}
    return case(op, d.array([*d.ints(2, 1, 3), 257]) ** 2, d.pick(8000, 16000, 22050), **attrs)


# Linear algebra and transforms


@generates("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3")
def products(d, op):
    rows, inner, columns = d.shape(3, 3)
    batch, first, second = [] if op == "MatMul" else d.shape(0, 2), d.flag(), d.flag()
    other = d.broadcastable(batch) if "V" in op else batch
    a = d.array(batch + [rows, inner][:: -1 if first else 1], (*FLOATS, *COMPLEX, "int32"))
    b = d.like(a, other + [inner, columns][:: -1 if second else 1])
    names = ("transpose_a", "transpose_b") if op == "MatMul" else ("adj_x", "adj_y")
    result = {"Tout": a.dtype} if op == "BatchMatMulV3" else {}
    return case(op, a, b, **dict(zip(names, (first, second))), **result)


@generates("Einsum")
def einsum(d, op):
    equation = d.pick("ab,bc->ac", "abc,cde->abde", "...a,ab->...b", "aa->a", "ab->", "ab,ab->ba")
    sizes = {letter: d.size() for letter in "abcde."}
    terms = equation.replace("...", "..").split("->")[0].split(",")
    return case(op, [d.array([sizes[letter] for letter in t]) for t in terms], equation=equation)


@generates("""MatrixInverse MatrixDeterminant LogMatrixDeterminant Cholesky MatrixSolve
    MatrixTriangularSolve Cross""")
def square_matrices(d, op):
    if op == "Cross":
        return case(op, *d.array([2, *d.shape(0, 2), 3], ("float32", "int32")))
    size = d.size()
    x = d.array([*d.shape(0, 2), size, size], (*WIDE, "complex64"))
    x = x + 12 * np.eye(size, dtype=x.dtype)
    attrs = {"adjoint": d.flag()} if op.endswith(("Inverse", "Solve")) else {}
    attrs |= {"lower": d.flag()} if "Triangular" in op else {}
    return case(op, x, *[d.like(x, [*x.shape[:-1], 2])] * op.endswith("Solve"), **attrs)


@generates(" ".join(f"{kind}FFT{n}" for kind in ("", "I", "R", "IR") for n in ("", "2D", "3D")))
def fourier(d, op):
    rank = int(op[-2]) if op.endswith("D") else 1
    lengths = d.ints(rank, 2, 5)
    shape = [*d.shape(0, 1), *(n + d.int(0, 1) for n in lengths)]
    x = d.array(shape, "float32" if op[0] == "R" else "complex64")
    return case(op, x, lengths) if "R" in op else case(op, x)


# Quantization


@generates("Dequantize")
def dequantize(d, op):
    dtype, mode = d.pick("quint8", "qint8", "qint16"), d.pick("MIN_COMBINED", "MIN_FIRST", "SCALED")
    x = d.tensor(1, 3, dtype, special=True)
    axis = -1 if mode == "MIN_FIRST" else d.int(-1, x.ndim - 1)
    low, high = np.abs(d.array([2] if axis < 0 else [2, x.shape[axis]]))
    if d.flag(0.1):
        low, high = low * 0, np.full_like(high, np.finfo("float32").tiny)  # the step is denormal
    return case(op, x, -low, high, T=dtype, mode=mode, axis=axis, narrow_range=d.flag())


@generates("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(d, op):
    x, attrs = d.tensor(1, 4, "float32"), {"num_bits": d.int(2, 9), "narrow_range": d.flag()}
    low, high = np.sort(d.array([2, x.shape[-1]] if op.endswith("Channel") else [2]), 0)
    if op.endswith("Args"):
        return case(op, x, min=float(low), max=float(high), **attrs)
    return case(op, x, low, high, **attrs)


@generates("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4")
def quantize_and_back(d, op):
    x, bits, axis = d.array([2, 3, 4], WIDE), d.pick(4, 8, 8, 12), d.pick(-1, 1)
    low, high = (
        np.asarray(s * (1 + d.rng.random([3] * (axis > 0)))).astype(x.dtype) for s in (-1, 1)
    )
    flags = {key: d.flag() for key in ("signed_input", "range_given", "narrow_range")}
    if op.endswith("V3"):
        return case(op, x, low, high, bits, axis=axis, **flags)
    mode = d.pick("HALF_TO_EVEN", "HALF_UP")
    return case(op, x, low, high, axis=axis, num_bits=bits, round_mode=mode, **flags)
