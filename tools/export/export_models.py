"""Export the paper's networks, and a few other common ones, to ONNX.

Run it through `./dev export`, which provides PyTorch in an environment of its own.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
import torchvision
from camera_models import BevFormer, Petr, Shapes, Size
from detector import Detector

SEED = 0
OPSET = 17


@dataclass(frozen=True)
class Network:
    """How to build one network. `build` takes whether to fetch trained weights."""

    build: Callable[[bool], torch.nn.Module]
    inputs: Shapes
    outputs: tuple[str, ...] = ("y",)


def from_timm(name: str, side: int) -> Network:
    return Network(lambda trained: timm.create_model(name, pretrained=trained), image(side))


def image(side: int) -> Shapes:
    return {"x": (1, 3, side, side)}


def untrained(build: Callable[[], torch.nn.Module]) -> Callable[[bool], torch.nn.Module]:
    def checked(trained: bool) -> torch.nn.Module:
        if trained:
            raise OSError("it has no trained weights")
        return build()

    return checked


def petr(size: Size) -> Network:
    return Network(untrained(lambda: Petr(size)), Petr.inputs(size), ("classes", "boxes"))


def bevformer(size: Size) -> Network:
    outputs = ("classes", "boxes", "grid")
    return Network(untrained(lambda: BevFormer(size)), BevFormer.inputs(size), outputs)


def googlenet(trained: bool) -> torch.nn.Module:
    if trained:
        return torchvision.models.googlenet(weights="DEFAULT", transform_input=False)
    return torchvision.models.googlenet(aux_logits=False, init_weights=False)


def googlenet_5x5() -> torch.nn.Module:
    """With the 5x5 convolutions of the original, which torchvision's has as 3x3."""
    network = googlenet(trained=False)
    for module in network.children():
        if hasattr(module, "branch3"):
            last = module.branch3[1]
            last.conv = torch.nn.Conv2d(last.conv.in_channels, last.conv.out_channels, 5, padding=2)
    return network


NETWORKS = {
    "googlenet": Network(googlenet, image(224)),
    "googlenet-5x5": Network(untrained(googlenet_5x5), image(224)),
    "inception-v3": from_timm("inception_v3", 299),
    "inception-v4": from_timm("inception_v4", 299),
    "inception-resnet-v2": from_timm("inception_resnet_v2", 299),
    "resnet-18": from_timm("resnet18", 224),
    "resnet-50": from_timm("resnet50", 224),
    "mobilenet-v3": from_timm("mobilenetv3_large_100", 224),
    "vit-tiny": from_timm("vit_tiny_patch16_224", 224),
    "yolo": Network(untrained(lambda: Detector(640)), image(640)),
    "petr": petr(Size(320, 800, queries=900)),
    "petr-small": petr(Size(96, 256, queries=200)),
    "bevformer": bevformer(Size(450, 800, queries=900, grid=50)),
    "bevformer-small": bevformer(Size(96, 192, queries=200, grid=16)),
}


def find_network(name: str) -> Network:
    """A name from NETWORKS, or `timm/NAME` for any of timm's."""
    if name in NETWORKS:
        return NETWORKS[name]
    short = name.removeprefix("timm/")
    if short != name and timm.is_model(short):
        config = timm.models.get_pretrained_cfg(short)
        return from_timm(short, config.input_size[-1] if config else 224)
    raise LookupError(f"unknown network {name!r}; choose from {', '.join(NETWORKS)} or timm/NAME")


def settle_batch_norms(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """Give untrained batch norms the statistics of random images.

    With default statistics the signal dies out or blows up with depth. The outputs then hardly
    depend on the input, and comparing them would show nothing.
    """
    norms = [m for m in module.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    if not norms:
        return
    module.eval()
    for norm in norms:
        norm.train()
        norm.momentum = 1.0
        torch.nn.init.uniform_(norm.weight, 0.5, 1.0)
        torch.nn.init.uniform_(norm.bias, 0.1, 0.5)
    module(*(torch.cat([x, torch.randn_like(x)]) if len(x) == 1 else x for x in inputs))


def export(network: Network, trained: bool, dynamo: bool, path: Path) -> None:
    torch.manual_seed(SEED)
    module = network.build(trained)
    inputs = tuple(torch.randn(shape) for shape in network.inputs.values())
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not trained:
            settle_batch_norms(module, inputs)
        partial = path.with_suffix(".partial")
        torch.onnx.export(
            module.eval(),
            inputs,
            str(partial),
            input_names=list(network.inputs),
            output_names=list(network.outputs),
            opset_version=None if dynamo else OPSET,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
        )
    partial.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev export", description=__doc__.splitlines()[0])
    parser.add_argument(
        "names", nargs="*", help=f"default: all of {', '.join(NETWORKS)}; or timm/NAME"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("models"), help="folder")
    parser.add_argument("--trained", action="store_true", help="download trained weights")
    parser.add_argument("--dynamo", action="store_true", help="use PyTorch's newer exporter")
    args = parser.parse_args()
    try:
        networks = {name: find_network(name) for name in args.names or NETWORKS}
    except (LookupError, RuntimeError) as error:
        parser.error(str(error))
    args.output.mkdir(parents=True, exist_ok=True)
    for name, network in networks.items():
        path = args.output / f"{name.removeprefix('timm/')}.onnx"
        try:
            export(network, args.trained, args.dynamo, path)
        except OSError as error:
            print(f"cannot export {name}: {error}", file=sys.stderr)
            return 1
        print(path)
    return 0


if __name__ == "__main__":
    sys.exit(main())
