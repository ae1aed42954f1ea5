"""Making an int8 model of a float32 one, as ONNX Runtime's own tool does it."""

from collections.abc import Iterable
from pathlib import Path

from onnxruntime import quantization
from peers import Frame


def quantised(model: Path, calibration: Iterable[Frame], folder: Path) -> Path:
    """The weights get 7 bits, because ONNX Runtime's kernels overflow on a CPU without VNNI."""
    frames = iter(calibration)

    class Frames(quantization.CalibrationDataReader):
        def get_next(self) -> Frame | None:
            return next(frames, None)

    simplified, result = folder / "simplified.onnx", folder / f"{model.stem}-int8.onnx"
    quantization.quant_pre_process(model, simplified, skip_symbolic_shape=True)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        simplified, result, Frames(), per_channel=True, reduce_range=True, activation_type=unsigned
    )
    return result
