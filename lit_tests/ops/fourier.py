# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow

from oneflow_iree.testing import case, f32, f64

case("stft", lambda x, w: flow.stft(x, 16, window=w), f32(2, 50), f32(16))
case("stft/as_the_program", flow.stft, f32(2, 50), 16, slow=True)
for name, signal, options in [
    ("one_axis", f32(50), {}),
    ("one_row", f32(1, 50), {"hop_length": 7}),
    ("two_sided", f32(2, 50), {"onesided": False, "normalized": True}),
    ("not_centered", f32(2, 50), {"center": False, "hop_length": 20}),
    ("zeros", f32(2, 50), {"pad_mode": "constant", "win_length": 16}),
    ("odd", f32(2, 50), {"n_fft": 9}),
    ("float64", f64(2, 50), {}),
]:
    case(f"stft/{name}", flow.stft, signal, kwargs={"n_fft": 16} | options, slow=True)
case(
    "stft/whisper",
    lambda x: flow.stft(x, 400, 160, window=flow.hann_window(400)),
    f32(4000),
    slow=True,
)
case(
    "stft/dynamic",
    lambda x: flow.stft(x, 16, 5),
    f32("b", "n"),
    sizes=[{"b": 2, "n": 50}, {"b": 1, "n": 9}, {"b": 3, "n": 77}],
    slow=True,
)
for name, options, message in [
    ("long", {"n_fft": 8192}, "n_fft from 1 to 4096"),
    ("short_window", {"n_fft": 16, "win_length": 8}, "win_length equal to n_fft"),
    ("short_signal", {"n_fft": 64, "center": False}, "at least n_fft"),
    ("odd_two_sided", {"n_fft": 9, "onesided": False}, "even n_fft"),
]:
    case(f"stft/{name}", lambda x, o=options: flow.stft(x, **o), f32(50), raises=message, slow=True)
