"""The features that speech models compute from sound. TensorFlow works in float64 for both."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import ranked, require, reserve, reserve_work, scalar
from tfg_ir.ops.kernels.table import Mode, kernel

_LEAST_ENERGY = 1e-12


@kernel("AudioSpectrogram", mode=Mode.NUMERIC)
def spectrogram(audio: Array, *, window_size: int, stride: int, magnitude_squared: bool) -> Any:
    require(window_size > 1 and stride > 0, "the window or its stride is too small")
    samples, channels = ranked(audio, 2).shape
    length = 1 << (window_size - 1).bit_length()
    count = max(1 + (samples - window_size) // stride, 0)
    reserve((max(channels, 1), max(count, 1), length), np.complex128)
    steps = np.arange(window_size)
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * steps / window_size)
    spectrum = np.fft.rfft(audio.T[:, np.arange(count)[:, None] * stride + steps] * hann, length)
    power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
    return power if magnitude_squared else np.sqrt(power)


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


@kernel("Mfcc", mode=Mode.NUMERIC)
def cepstrum(
    power: Array,
    sample_rate: Array,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Any:
    low, high, bands = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    bins, rate = ranked(power, 3).shape[2], scalar(sample_rate, "the sample rate")
    require(bins > 1 and rate > 0, "the spectrogram or its sample rate is too small")
    require(0 < dct_coefficient_count <= bands, "there must be a band for each coefficient")
    width = rate / 2 / (bins - 1)
    require(0 <= low < high < bins * width, "the frequency limits do not fit the spectrogram")
    reserve((max(bins, bands, power.size // bins), bands), np.float64)
    reserve_work(power.size + power.size // bins * bands, bands)
    # Each band is a triangle on the mel scale, which reaches to the centers of its neighbours.
    used = np.arange(int(1.5 + low / width), int(high / width) + 1)
    places = (_mel(used * width) - _mel(low)) / (_mel(high) - _mel(low)) * (bands + 1)
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(1, bands + 1)), 0)
    energies = np.sqrt(power[..., used].astype(np.float64)) @ weights
    angles = np.outer(np.arange(bands) + 0.5, np.arange(dct_coefficient_count)) * np.pi / bands
    return np.log(np.maximum(energies, _LEAST_ENERGY)) @ np.cos(angles) * (2 / bands) ** 0.5
