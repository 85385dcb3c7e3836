"""What kernels refuse though TensorFlow computes it: for each reason, the ops that may give it."""

import re

_GRADIENTS = "TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad"

_RESULT_IS_NOT_DEFINED = {
    "the indices leave a row of the result undefined": "DynamicStitch ParallelDynamicStitch",
    "an index is repeated": "TensorScatterUpdate",
    "the input is not sorted": "LowerBound UpperBound",
    "the result for a denormal depends on the platform": """Expm1 Log1p Sin Cos Tan Sinh Cosh Tanh
        Acos Atan Asinh Acosh Atanh Erf Erfc TruncateMod Pow Atan2 Xlogy Xlog1py""",
    "SAME padding in _-D with these strides depends on the platform": """Conv3D
        Conv3DBackpropInputV2 Conv3DBackpropFilterV2 ExtractVolumePatches""",
    "the statistics of an empty input are not defined": "FusedBatchNormV3",
}
_TENSORFLOW_DOES_NOT_CHECK = {
    "_ has two sizes": "Einsum",
    "a bound must have rank _, but its shape is _": "Range",
    "a key must have rank _, but its shape is _": "ParseExample",
    "cannot broadcast _ to _": "TensorStridedSliceUpdate",
    "index _ is not in _": """SparseReorder SparseReshape SparseConcat SparseReduceSum
        SparseReduceMax SparseCross SparseSoftmax""",
    "k is outside the matrix": "MatrixDiagV2 MatrixDiagV3",
    "the axes must be a scalar or a vector": "Mean Prod Min All Any EuclideanNorm",
    "the bias has shape _, for _ channels": "_FusedMatMul",
    "the input must have rank _, but its shape is _": "FusedBatchNorm",
    "the padding must be a scalar": "MatrixDiagPartV2 MatrixDiagPartV3",
    "the shape _ has a negative size": "BroadcastGradientArgs",
    "the shapes must be equal, but are _ and _": _GRADIENTS,
    "the weights must match the input": "Bincount RaggedBincount SparseBincount",
    "there must be four numbers for each box": "CropAndResize",
    "the frequency limits do not fit the spectrogram": "Mfcc",
    "an axis is repeated": "SparseReduceMax",
    "the values must have rank _, but its shape is _": "RaggedBincount",
    "the row splits do not partition the values": "StringNGrams",
    "the indices are repeated or out of order": "SparseAdd SparseSparseMaximum",
}
_EMPTY = {
    "a window of _ does not fit in an image of _": """AvgPool MaxPoolV2 MaxPool3D Dilation2D
        ExtractImagePatches MaxPoolWithArgmax ExtractVolumePatches""",
    "empty transforms are not supported": "FFT FFT2D FFT3D IFFT IFFT2D",
    "the filter is empty": "DepthwiseConv2dNative",
    "the input has no channels": "MaxPool",
    "the image has no area": "ResizeArea",
    "the input is empty": "Reverse UniqueV2 UniqueWithCountsV2",
    "the window, its strides and its dilations must be positive": "Dilation2D",
    "there are no classes": "SoftmaxCrossEntropyWithLogits",
    "the image or its new size is empty": "ImageProjectiveTransformV2 ImageProjectiveTransformV3",
}
_NOT_SUPPORTED = {
    "strides for the batch or the channels are not supported": "MaxPoolV2",
    "TensorFlow pads only some numbers that have an exponent with zeros": "AsString",
    "the norm of integers is not supported": "EuclideanNorm",
    "the pattern _ repeats what may be empty, which is not supported": """StaticRegexReplace
        RegexReplace""",
    "formatting an empty matrix is not supported": "StringFormat",
}


def expected_reasons(op):
    tables = _RESULT_IS_NOT_DEFINED, _TENSORFLOW_DOES_NOT_CHECK, _EMPTY, _NOT_SUPPORTED
    return {reason for table in tables for reason, ops in table.items() if op in ops.split()}


def reason_of(error):
    """The message, with `_` for each number, shape, range, label and pattern."""
    return re.sub(r"(?<=^the pattern )'.*'|\[.*?[\])]|'.'|-?\b\d+\b", "_", error.message)
