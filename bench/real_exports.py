"""Check real exports and very large models: cut at every operator, and under tune's plans.

Run it as `./dev exec python bench/real_exports.py`, after the exports that docs/testing.md names.
It downloads Xenova/all-MiniLM-L6-v2 from huggingface.co, and needs 3 GB of temporary space.
"""

import argparse
import json
import os
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from command_cost import cost_of
from common import markdown, parapipe
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static
from onnxruntime.transformers.float16 import convert_float_to_float16

MINILM = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"
RANDOM = np.random.default_rng(0)


class RandomImages(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.frames = iter(
            [{"x": RANDOM.standard_normal((1, 3, 224, 224), np.float32)} for _ in range(4)]
        )

    def get_next(self) -> Any:
        return next(self.frames, None)


def save_chain(path: Path, nodes: list[Any], width: int, weights: list[Any]) -> Path:
    ends = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, width])
        for n in ["0", str(len(nodes))]
    ]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def long_chain(path: Path, length: int) -> Path:
    nodes = [helper.make_node(["Sin", "Neg"][i % 2], [str(i)], [str(i + 1)]) for i in range(length)]
    return save_chain(path, nodes, 8, [])


def over_2_gb(folder: Path) -> Path:
    """Laid out as in a model hub's cache: both files are links into another folder."""
    width, layers = 8192, 9
    (folder / "blobs").mkdir()
    weights = []
    with (folder / "blobs" / "1").open("wb") as blob:
        for i in range(layers):
            weight = numpy_helper.from_array(np.zeros(0, np.float32), f"w{i}")
            onnx.external_data_helper.set_external_data(
                weight, "big.data", blob.tell(), 4 * width**2
            )
            weight.ClearField("raw_data")
            weight.dims[:] = [width, width]
            weights.append(weight)
            blob.write((RANDOM.standard_normal(width**2, np.float32) / width**0.5).tobytes())
    nodes = [helper.make_node("MatMul", [str(i), f"w{i}"], [str(i + 1)]) for i in range(layers)]
    (folder / "big.onnx").symlink_to(save_chain(folder / "blobs" / "0", nodes, width, weights))
    (folder / "big.data").symlink_to(folder / "blobs" / "1")
    return folder / "big.onnx"


def cases(models: Path, folder: Path) -> Iterator[tuple[str, Path, list[object]]]:
    trained = models / "resnet18.a1_in1k.onnx"
    yield "ResNet-18, trained, PyTorch's TorchScript exporter", trained, []
    yield "MobileNetV3, PyTorch's dynamo exporter", models / "dynamo" / "mobilenet-v3.onnx", []
    yield "HRNet", models / "hrnet_w18_small.onnx", []
    quantize_static(trained, folder / "int8.onnx", RandomImages(), QuantFormat.QDQ)
    yield "ResNet-18, int8", folder / "int8.onnx", []
    onnx.save(convert_float_to_float16(onnx.load(trained)), folder / "fp16.onnx")
    yield "ResNet-18, fp16", folder / "fp16.onnx", []

    urllib.request.urlretrieve(MINILM, folder / "minilm.onnx")
    (folder / "sentences").mkdir()
    for length in [32, 1, 7, 128, 300]:
        ids = RANDOM.integers(1000, 20000, (1, length))
        masks = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        number = len(list((folder / "sentences").iterdir()))
        np.savez(folder / "sentences" / f"{number}.npz", input_ids=ids, **masks)  # type: ignore[arg-type]
    yield (
        "all-MiniLM-L6-v2, 1 to 300 tokens",
        folder / "minilm.onnx",
        ["--input", folder / "sentences"],
    )
    yield "2.4 GB of external data, behind links", over_2_gb(folder), []
    for length in [5000, 50000]:
        yield f"A chain of {length} nodes", long_chain(folder / "chain.onnx", length), []


def cell_for(*args: object) -> str:
    cost = cost_of("parapipe", *args)
    return f"{cost.seconds:.1f} s, {cost.peak_mb:.0f} MB"


def check(model: Path, flags: list[object], folder: Path) -> list[object]:
    cpus = sorted(os.sched_getaffinity(0))
    operators = [operator["name"] for operator in parapipe("inspect", model)["operators"]]
    tasks = [
        {"processor": f"cpu{cpus[i % len(cpus)]}", "operators": [o]}
        for i, o in enumerate(operators)
    ]
    lanes = [{"frames_in_flight": 2, "stages": [{"tasks": tasks}]}]
    by_hand = folder / "by-hand.json"
    by_hand.write_text(json.dumps({"format": "parapipe-plan", "version": 1, "lanes": lanes}))
    tuned = parapipe("tune", model, "-o", folder / "out", "--time-limit", 6, *flags)
    dropped = [note for note in tuned["notes"] if note.startswith("dropped")]
    verdict = parapipe("verify", model, "--plan", by_hand, *flags)
    return [
        len(operators),
        f"{100 * verdict['relative_error']:.2g}%" if verdict["equal"] else verdict["problem"],
        "; ".join(dropped) or "all agree",
        cell_for("run", model, "--plan", by_hand, *flags),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=Path("models"), help="from ./dev export")
    parser.add_argument("--only", default="", help="words in the name of a case")
    args = parser.parse_args()
    heading = [
        "Model",
        "Operators",
        "Error, cut at every one",
        "Finalists of tune",
        "Loading and running that cut",
    ]
    print(markdown(heading, []), end="")
    with tempfile.TemporaryDirectory() as scratch:
        for name, model, flags in cases(args.models, Path(scratch)):
            if args.only in name:
                print(
                    "|",
                    " | ".join(map(str, [name, *check(model, flags, Path(scratch))])),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    main()
